import { concatBytes, crc32, equalBytes, readUint32, writeUint32 } from "../../base/bytes.js";
import { CheckpointError, messageOf } from "../../base/errors.js";
import { asList, decodeCbor, encodeCbor, type Wire } from "../../codec/cbor.js";
import { FORMAT_VERSION, newerFormat } from "../../storage/format.js";

// An export file is a signature, a version byte, and frames. A frame is the length of its body, a checksum, the body
// (a CBOR list of items) and a checksum. Each checksum covers all lengths and bodies so far. An empty list ends it.

/** As in PNG, a transfer that changes line ends or drops the high bit breaks the signature. */
const SIGNATURE = Uint8Array.of(0x89, ...new TextEncoder().encode("LGCE\r\n\x1a\n"));

export function invalidExport(problem: string, cause?: unknown): CheckpointError {
  return new CheckpointError("invalid_export", `The file ${problem}. Nothing was imported.`, { cause });
}

/** Writes each list of items as a frame. `version` is the newest storage format that the items may use. */
export async function* writeArchive(
  lists: AsyncIterable<readonly Wire[]>,
  version: number,
): AsyncGenerator<Uint8Array> {
  let crc = 0;
  const checked = (bytes: Uint8Array): Uint8Array[] => {
    const sum = new Uint8Array(4);
    crc = crc32(bytes, crc);
    writeUint32(sum, 0, crc);
    return [bytes, sum];
  };
  const frame = (items: readonly Wire[]): Uint8Array[] => {
    const body = encodeCbor(items);
    const length = new Uint8Array(4);
    writeUint32(length, 0, body.length);
    return [...checked(length), ...checked(body)];
  };
  // The signature waits for the first frame, so that a thread that cannot be read gives no bytes at all.
  let start = [SIGNATURE, Uint8Array.of(version)];
  for await (const items of lists) {
    if (items.length === 0) continue;
    yield concatBytes([...start, ...frame(items)]);
    start = [];
  }
  yield concatBytes(frame([]));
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
    return concatBytes(parts);
  }
}

/** Yields the items of each frame once its checksum holds. It ends only if the whole file was good. */
export async function* readArchive(nextChunk: () => Promise<unknown>): AsyncGenerator<readonly Wire[]> {
  const reader = new ByteReader(() =>
    nextChunk().catch((cause: unknown) => {
      throw cause instanceof CheckpointError ? cause : invalidExport(`could not be read (${messageOf(cause)})`, cause);
    }),
  );
  if (!equalBytes(await reader.take(SIGNATURE.length), SIGNATURE)) {
    throw invalidExport("is not an exported thread, or was saved as text");
  }
  const [version = 1] = await reader.take(1);
  if (version > FORMAT_VERSION) throw newerFormat("The file", version);
  let crc = 0;
  const checked = async (length: number): Promise<Uint8Array> => {
    const bytes = await reader.take(length + 4);
    if (bytes.length < length + 4) throw invalidExport("is cut short");
    crc = crc32(bytes.subarray(0, length), crc);
    if (crc !== readUint32(bytes, length) || version < 1) throw invalidExport("is damaged: a checksum fails");
    return bytes.subarray(0, length);
  };
  for (;;) {
    const body = await checked(readUint32(await checked(4), 0));
    let items: readonly Wire[];
    try {
      items = asList(decodeCbor(body));
    } catch (cause) {
      throw invalidExport("is damaged: a frame is malformed", cause);
    }
    if (items.length === 0) break;
    yield items;
  }
  if ((await reader.take(1)).length > 0) throw invalidExport("has more bytes after its end");
}
