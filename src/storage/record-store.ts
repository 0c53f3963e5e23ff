import type { Commit, ReadRequest, ReadResult, Row, Scan } from "../backend/backend.js";
import type { ScopedBackend } from "../backend/scoped.js";
import { backoffMs, sleep } from "../base/backoff.js";
import { equalBytes } from "../base/bytes.js";
import { CheckpointError, messageOf } from "../base/errors.js";
import { decodeCbor, type Wire } from "../codec/cbor.js";
import type { Cipher } from "./cipher.js";
import { openRows, sealRows } from "./envelope.js";
import {
  FORMAT_KEY,
  FORMAT_VERSION,
  newFormat,
  openFormat,
  type StoredFormat,
  type StoreFormat,
  sealFormat,
} from "./format.js";
import type { Reader } from "./paging.js";
import { parseRecord } from "./rows.js";

export type Read = (request: ReadRequest) => Promise<ReadResult>;

/** The waits between them add up to 2 to 5 seconds, to outlast a restart of the database. */
const MAX_ATTEMPTS = 9;

/** The only caller of the backend's `read` and `commit`. It retries, names failures, seals rows and checks the format. */
export class RecordStore implements Reader {
  readonly backend: ScopedBackend;
  /** One round trip to the backend. `batchReads` replaces it for a while. */
  send: Read = (request) => this.#call(() => this.backend.read(request));
  /** The format record as it was last read or written. */
  format: StoredFormat | undefined;
  readonly #cipher: Cipher | undefined;

  constructor(backend: ScopedBackend, cipher?: Cipher) {
    this.backend = backend;
    this.#cipher = cipher;
  }

  /** Every read carries the format check, so that it costs no round trip of its own. */
  async read(keys: readonly string[], scans: readonly Scan[] = []): Promise<ReadResult> {
    const result = await this.send({ keys: [...keys, FORMAT_KEY], scans });
    const bytes = result.values[keys.length];
    if (!equalBytes(bytes, this.format?.bytes)) this.format = bytes && (await openFormat(bytes, this.#cipher));
    return { values: result.values.slice(0, -1), scans: result.scans };
  }

  /** Takes sealed rows. Resolves to `false` if an expectation failed. */
  async commit({ expect = [], deleteRanges = [], deletes = [], puts = [] }: Partial<Commit>): Promise<boolean> {
    let attempts = 0;
    const accepted = await this.#call(() => {
      attempts++;
      return this.backend.commit({ expect, deleteRanges, deletes, puts });
    });
    if (accepted || attempts === 1) return accepted;
    // An earlier attempt may have taken effect before it failed, and so have broken the expectation itself.
    const witnesses = puts.filter(({ key }) => key !== FORMAT_KEY && expect.some((expected) => expected.key === key));
    const { values } = await this.read(witnesses.map(({ key }) => key));
    return witnesses.length > 0 && witnesses.every(({ value }, i) => equalBytes(value, values[i]));
  }

  /**
   * As `commit`, but it also expects the format record as last read. If it puts rows, it creates that record in an
   * empty store, or raises it to `FORMAT_VERSION`. A deletion does neither, since it must work in a full store.
   * `amends` changes other fields of that record.
   */
  async commitInFormat(
    { expect = [], puts = [], ...removals }: Partial<Commit>,
    amends?: Partial<StoreFormat>,
  ): Promise<boolean> {
    const { format } = this;
    const raised =
      (amends ?? (puts.length > 0 && (format?.version ?? 0) < FORMAT_VERSION)) &&
      (await sealFormat({ ...(format ?? (await newFormat(this.#cipher))), ...amends, version: FORMAT_VERSION }));
    const accepted = await this.commit({
      ...removals,
      expect: [...expect, { key: FORMAT_KEY, value: format?.bytes }],
      puts: raised ? [...puts, { key: FORMAT_KEY, value: raised.bytes }] : puts,
    });
    if (accepted && raised) this.format = raised;
    return accepted;
  }

  /** If so, the size of a row must not tell how much one text has in common with another. */
  get isEncrypted(): boolean {
    return this.#cipher !== undefined;
  }

  seal(rows: readonly Row[]): Promise<Row[]> {
    return sealRows(rows, this.#cipher, true);
  }

  open(rows: readonly Row[]): Promise<Uint8Array[]> {
    return openRows(rows, this.#cipher);
  }

  /** Reads a record that is never chunked. */
  async decode<T>(key: string, value: Uint8Array, parse: (wire: Wire) => T): Promise<T> {
    const [body] = await this.open([{ key, value }]);
    return parseRecord(key, () => parse(decodeCbor(body as Uint8Array)));
  }

  async #call<T>(call: () => Promise<T>): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await call();
      } catch (cause) {
        if (cause instanceof CheckpointError) throw cause;
        const kind = this.backend.classify(cause);
        if (kind === "full") {
          throw new CheckpointError(
            "storage_full",
            "The store is full. Prune or delete threads; deleting needs no room, so it works where a prune frees too " +
              "little. If a browser still has no room, export the threads, clear the site's data and import them.",
            { cause },
          );
        }
        if (kind !== "passing" || attempt + 1 === MAX_ATTEMPTS) {
          const message = `The store failed (${messageOf(cause)}). The call is safe to repeat.`;
          throw new CheckpointError("storage_failed", message, { cause });
        }
        await sleep(backoffMs(attempt, 20, 2000));
      }
    }
  }
}
