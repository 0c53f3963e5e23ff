import { concatBytes, crc32, equalBytes, readUint32, writeUint32 } from "../../base/bytes.js";
import { CheckpointError, messageOf } from "../../base/errors.js";
import { asList, decodeCbor, encodeCbor, type Wire } from "../../codec/cbor.js";
import { newerFormat } from "../../storage/format.js";
import { type DumpPage, release } from "./dump.js";

// An export file is a signature, a version byte, and frames. A frame is the length of its body, a checksum, the body
// (a CBOR list of items) and a checksum. Each checksum covers all lengths and bodies so far. An empty list ends it.

/** As in PNG, a transfer that changes line ends or drops the high bit breaks the signature. */
const SIGNATURE = Uint8Array.of(0x89, ...new TextEncoder().encode("LGCE\r\n\x1a\n"));

/** The last storage format that changed what a file holds. Runs are not exported, and older readers can read a remnant. */
const FILE_VERSION = 2;

/** A larger record is passed on in slices, and never copied whole. */
const LARGE_BYTES = 1024 * 1024;

export function invalidExport(problem: string, cause?: unknown): CheckpointError {
  return new CheckpointError("invalid_export", `The file ${problem}. Nothing was imported.`, { cause });
}

/** The CBOR of a page's items, up to where the last one's record starts. A `null` takes one byte. */
function encodeUpToLastRecord(items: readonly Wire[]): Uint8Array {
  const last = items.at(-1);
  return encodeCbor([...items.slice(0, -1), [Array.isArray(last) && last[0], null]]).subarray(0, -1);
}

/** Writes each page as a frame. */
export async function* writeArchive(pages: AsyncIterable<DumpPage>): AsyncGenerator<Uint8Array> {
  let crc = 0;
  const checked = (...parts: Uint8Array[]): Uint8Array[] => {
    const sum = new Uint8Array(4);
    for (const part of parts) crc = crc32(part, crc);
    writeUint32(sum, 0, crc);
    return [...parts, sum];
  };
  // The signature waits for the first frame, so that a thread that cannot be read gives no bytes at all.
  let start = [SIGNATURE, Uint8Array.of(FILE_VERSION)];
  function* frame({ items, lastBody }: DumpPage): Generator<Uint8Array> {
    const body = lastBody ? [encodeUpToLastRecord(items), lastBody] : [encodeCbor(items)];
    const length = new Uint8Array(4);
    writeUint32(length, 0, (body[0] as Uint8Array).length + (lastBody?.length ?? 0));
    const parts = [...start, ...checked(length), ...checked(...body)];
    start = [];
    if (!lastBody || lastBody.length < LARGE_BYTES) return yield concatBytes(parts);
    for (const part of parts)
      for (let at = 0; at < part.length; at += LARGE_BYTES) yield part.slice(at, at + LARGE_BYTES);
  }
  for await (const page of pages) if (page.items.length > 0) yield* frame(page);
  yield* frame({ items: [] });
}

/** Hands out a stream's bytes by count. It holds only what has arrived, whatever length the file claims. */
class ByteReader {
  readonly #next: () => Promise<unknown>;
  #rest: Uint8Array = new Uint8Array();

  constructor(next: () => Promise<unknown>) {
    this.#next = next;
  }

  /** Gives fewer at the end of the stream. */
  async take(count: number): Promise<Uint8Array> {
    const parts: Uint8Array[] = [];
    for (let left = count; left > 0; ) {
      if (this.#rest.length === 0) {
        const chunk = await this.#next();
        if (chunk === undefined) break;
        if (!ArrayBuffer.isView(chunk)) throw invalidExport("is not a stream of bytes");
        this.#rest = new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength);
      }
      const part = this.#rest.subarray(0, left);
      this.#rest = this.#rest.subarray(part.length);
      left -= part.length;
      parts.push(part);
    }
    return concatBytes(parts.splice(0));
  }
}

/** Yields each frame once its checksum holds. It ends only if the whole file was good. */
export async function* readArchive(nextChunk: () => Promise<unknown>): AsyncGenerator<DumpPage> {
  const reader = new ByteReader(() =>
    nextChunk().catch((cause: unknown) => {
      throw cause instanceof CheckpointError ? cause : invalidExport(`could not be read (${messageOf(cause)})`, cause);
    }),
  );
  if (!equalBytes(await reader.take(SIGNATURE.length), SIGNATURE)) {
    throw invalidExport("is not an exported thread, or was saved as text");
  }
  const [version = 1] = await reader.take(1);
  if (version > FILE_VERSION) throw newerFormat("The file", version, FILE_VERSION);
  let crc = 0;
  const checked = async (length: number): Promise<Uint8Array> => {
    const bytes = await reader.take(length + 4);
    if (bytes.length < length + 4) throw invalidExport("is cut short");
    crc = crc32(bytes.subarray(0, length), crc);
    if (crc !== readUint32(bytes, length) || version < 1) throw invalidExport("is damaged: a checksum fails");
    return bytes.subarray(0, length);
  };
  for (;;) {
    const page = await checked(readUint32(await checked(4), 0)).then(parseFrame);
    if (page.items.length === 0) break;
    yield page;
    release(page);
  }
  if ((await reader.take(1)).length > 0) throw invalidExport("has more bytes after its end");
}

function parseFrame(body: Uint8Array): DumpPage {
  try {
    const items = asList(decodeCbor(body));
    const start = body.length > LARGE_BYTES && encodeUpToLastRecord(items);
    const matches = start && equalBytes(start, body.subarray(0, start.length));
    return { items, lastBody: matches ? body.subarray(start.length) : undefined };
  } catch (cause) {
    throw invalidExport("is damaged: a frame is malformed", cause);
  }
}
