import { concatBytes, crc32, readUint32, writeUint32 } from "../base/bytes.js";
import { CheckpointError } from "../base/errors.js";
import { asBytes, asList, decodeCbor, encodeCbor, type Wire } from "../codec/cbor.js";
import { compress, decompress } from "../storage/compression.js";

// The body of a request or a reply: a signature, the protocol's version, a checksum, and CBOR in compressed blocks.

/** A page on another site can send this type only after a CORS preflight, and a form cannot send it at all. */
export const CONTENT_TYPE: string = "application/x-langgraph-sync";

const PROTOCOL_VERSION = 2;
const SIGNATURE = 0x894c4753;
const HEADER_BYTES = 9;
/** What `compress` takes at once. */
const BLOCK_BYTES = 60_000;
/** An item can take a byte to send and fifty to hold, so this bounds the memory that a message takes. */
const MAX_ITEMS = 1_000_000;

/** An encrypted store does not compress what it sends, since TLS hides sizes no more than its own encryption does. */
export function seal(message: Wire, isEncrypted: boolean = false): Uint8Array<ArrayBuffer> {
  const cbor = encodeCbor(message);
  const blocks: Wire[] = [];
  for (let at = 0; at < cbor.length; at += BLOCK_BYTES) {
    const block = cbor.subarray(at, at + BLOCK_BYTES);
    const packed = !isEncrypted && compress(block);
    blocks.push(packed ? [packed] : block);
  }
  const body = encodeCbor(blocks);
  const header = new Uint8Array(HEADER_BYTES);
  writeUint32(header, 0, SIGNATURE);
  header[4] = PROTOCOL_VERSION;
  writeUint32(header, 5, crc32(body));
  return concatBytes([header, body]);
}

export function overLimit(maxBytes: number): CheckpointError {
  return new CheckpointError("limit_exceeded", `The body is over the limit of ${maxBytes} bytes.`);
}

function invalid(problem: string, cause?: unknown): CheckpointError {
  return new CheckpointError("invalid_argument", `The body ${problem}.`, { cause });
}

/** Runs code that checks another store's data, and reports what it finds malformed as that store's fault. */
export function blameSender(error: unknown): unknown {
  return error instanceof SyntaxError ? invalid("is not in the expected form", error) : error;
}

/** `maxBytes` limits the message once it is inflated. */
export function open<T>(bytes: Uint8Array, maxBytes: number, parse: (message: Wire) => T): T {
  if (bytes.length < HEADER_BYTES || readUint32(bytes, 0) !== SIGNATURE) throw invalid("is not a message of sync");
  const version = bytes[4] as number;
  const body = bytes.subarray(HEADER_BYTES);
  if (version === 0 || readUint32(bytes, 5) !== crc32(body)) throw invalid("is cut short or damaged");
  if (version !== PROTOCOL_VERSION) {
    const [age, side] = version > PROTOCOL_VERSION ? ["newer", "reads"] : ["older", "sent"];
    const message = `The body has version ${version} of the sync protocol, ${age} than ${PROTOCOL_VERSION}. Update the package that ${side} it.`;
    throw new CheckpointError(age === "newer" ? "newer_format" : "refused", message);
  }
  try {
    let size = 0;
    const blocks = asList(decodeCbor(body, MAX_ITEMS / 100)).map((block) => {
      const plain = block instanceof Uint8Array ? block : decompress(asBytes(asList(block)[0]));
      size += plain.length;
      if (size > maxBytes) throw overLimit(maxBytes);
      return plain;
    });
    return parse(decodeCbor(concatBytes(blocks), MAX_ITEMS));
  } catch (error) {
    throw error instanceof CheckpointError ? error : invalid("is not in the expected form", error);
  }
}

/** Reads a body, and stops as soon as it is over the limit. */
export async function readBody(
  message: Request | Response,
  maxBytes: number,
  onPart?: () => void,
): Promise<Uint8Array> {
  if (Number(message.headers.get("content-length")) > maxBytes) throw overLimit(maxBytes);
  // Firefox has no Request.body.
  const reader = ((message.body ?? (await message.blob()).stream()) as ReadableStream<Uint8Array>).getReader();
  const parts: Uint8Array[] = [];
  let size = 0;
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    size += part.value.length;
    if (size > maxBytes) {
      reader.cancel().catch(() => {});
      throw overLimit(maxBytes);
    }
    parts.push(part.value);
    onPart?.();
  }
  return concatBytes(parts);
}

/** In the replies of a hub that tells of its changes, in a stream at its own address. */
export const NOTICES_HEADER = "edge-notices";
