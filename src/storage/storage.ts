import type { Backend, Commit, KeyRange, ReadResult, Row, Scan } from "../backend/backend.js";
import { keyAfter } from "../backend/keys.js";
import { backoffMs, sleep } from "../base/backoff.js";
import { equalBytes } from "../base/bytes.js";
import { CheckpointError, DamageError, messageOf } from "../base/errors.js";
import { encodeCbor, type Wire } from "../codec/cbor-encoder.js";
import { asBytes, asCount, asList, decodeCbor, optional } from "../codec/cbor.js";
import { FORMAT_KEY, FORMAT_VERSION } from "../threads/schema/keys.js";
import type { Cipher } from "./cipher.js";
import { ENVELOPE_BYTES, openRows, sealRows, wrongKey } from "./envelope.js";

const MAX_ATTEMPTS = 5;

/** The rows in one read. With the size of a row, this bounds the memory that a read takes. */
export const PAGE_ROWS: number = 1024;

export interface Reader {
  read(keys: readonly string[], scans?: readonly Scan[]): Promise<ReadResult>;
}

/** The engine's one door to the backend: it retries, names failures, seals rows and guards the store's format. */
export class Records implements Reader {
  readonly backend: Backend;
  readonly #cipher: Cipher | undefined;
  /** The format record as it was last read, and found good. */
  #format: Uint8Array | undefined;

  constructor(backend: Backend, cipher?: Cipher) {
    this.backend = backend;
    this.#cipher = cipher;
  }

  /** Every read carries the format check, so that it costs no round trip of its own. */
  async read(keys: readonly string[], scans: readonly Scan[] = []): Promise<ReadResult> {
    const result = await this.#call(() => this.backend.read({ keys: [...keys, FORMAT_KEY], scans }));
    const format = result.values[keys.length];
    if (format && !equalBytes(format, this.#format)) await this.#checkFormat(format);
    this.#format = format;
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
    // An attempt that seemed to fail may have landed, and so be what the last one ran into.
    const witnesses = puts.filter(({ key }) => key !== FORMAT_KEY && expect.some((expected) => expected.key === key));
    const { values } = await this.read(witnesses.map(({ key }) => key));
    return witnesses.length > 0 && witnesses.every(({ value }, i) => equalBytes(value, values[i]));
  }

  /** For a commit that adds records. It also expects the format record last read, or writes the store's first. */
  async commitInFormat(commit: Partial<Commit>): Promise<boolean> {
    const format = this.#format;
    const [created] = format ? [] : await this.#newFormat();
    const accepted = await this.commit({
      deleteRanges: commit.deleteRanges,
      deletes: commit.deletes,
      expect: [...(commit.expect ?? []), { key: FORMAT_KEY, value: format }],
      puts: [...(commit.puts ?? []), ...(created ? [created] : [])],
    });
    if (accepted && created) this.#format = created.value;
    return accepted;
  }

  seal(rows: readonly Row[]): Promise<Row[]> {
    return sealRows(rows, this.#cipher);
  }

  open(rows: readonly Row[]): Promise<Uint8Array[]> {
    return openRows(rows, this.#cipher);
  }

  /** Reads a record that is never chunked. */
  async decode<T>(key: string, value: Uint8Array, parse: (wire: Wire) => T): Promise<T> {
    const [body] = await this.open([{ key, value }]);
    return parseRecord(key, () => parse(decodeCbor(body as Uint8Array)));
  }

  // The format record is plain in every store, so that any version can read it, with or without the key.
  async #newFormat(): Promise<Row[]> {
    const keyCheck = await this.#cipher?.encrypt(FORMAT_KEY, new Uint8Array());
    return sealRows([plainRow(FORMAT_KEY, [FORMAT_VERSION, keyCheck])], undefined);
  }

  async #checkFormat(value: Uint8Array): Promise<void> {
    const [body] = await openRows([{ key: FORMAT_KEY, value }], undefined);
    const keyCheck = parseRecord(FORMAT_KEY, () => {
      const [version, check] = asList(decodeCbor(body as Uint8Array));
      if (asCount(version) <= FORMAT_VERSION) return optional(check, asBytes);
      const message = `The store has format ${asCount(version)}, newer than ${FORMAT_VERSION}. Update this package.`;
      throw new CheckpointError("newer_format", message);
    });
    if (!keyCheck !== !this.#cipher) throw wrongKey(`The store is ${keyCheck ? "" : "not "}encrypted`);
    if (!keyCheck) return;
    await this.#cipher?.decrypt(FORMAT_KEY, keyCheck).catch((cause: unknown) => {
      throw wrongKey("The store is encrypted with another key", cause);
    });
  }

  async #call<T>(call: () => Promise<T>): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await call();
      } catch (cause) {
        if (cause instanceof CheckpointError) throw cause;
        const kind = this.backend.classify?.(cause);
        if (kind === "full") {
          throw new CheckpointError(
            "storage_full",
            "The store is full. Prune or delete threads; deleting needs no room.",
            { cause },
          );
        }
        if (kind !== "passing" || attempt + 1 === MAX_ATTEMPTS) {
          const message = `The store failed (${messageOf(cause)}). The call is safe to repeat.`;
          throw new CheckpointError("storage_failed", message, { cause });
        }
        await sleep(backoffMs(attempt, 20, 1000));
      }
    }
  }
}

/** A row that is yet to be sealed. */
export function plainRow(key: string, wire: Wire): Row {
  return { key, value: encodeCbor(wire) };
}

export function sizeOfRows(rows: readonly Row[]): number {
  return rows.reduce((bytes, { key, value }) => bytes + key.length + value.length, 0);
}

/** Whatever goes wrong in making sense of a record is damage to that record. */
export function parseRecord<T>(key: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw cause instanceof CheckpointError ? cause : new DamageError(key, "is malformed", cause);
  }
}

/** What is left of a scan after a page of its rows, if anything. */
export function restOf(scan: Scan, page: readonly Row[]): Scan | undefined {
  const last = page[scan.limit - 1]?.key;
  if (last === undefined) return undefined;
  const rest = scan.reverse ? { ...scan, end: last } : { ...scan, start: keyAfter(last) };
  return rest.start < rest.end ? rest : undefined;
}

/** A range, one round trip at a time. */
export async function* pagesOf(
  reader: Reader,
  range: KeyRange,
  options: { limit?: number; reverse?: boolean } = {},
): AsyncGenerator<readonly Row[]> {
  let scan: Scan | undefined = range.start < range.end ? { limit: PAGE_ROWS, ...range, ...options } : undefined;
  while (scan) {
    const page: readonly Row[] = (await reader.read([], [scan])).scans[0] ?? [];
    if (page.length > 0) yield page;
    scan = restOf(scan, page);
  }
}

/** All the rows of some scans, which are read side by side. */
export async function readAll(reader: Reader, scans: readonly Scan[]): Promise<Row[]> {
  const rows: Row[] = [];
  for (const open = [...scans]; open.length > 0; ) {
    const batch = open.splice(0, 64);
    const pages = (await reader.read([], batch)).scans;
    pages.forEach((page, i) => {
      for (const row of page) rows.push(row);
      const rest = restOf(batch[i] as Scan, page);
      if (rest) open.push(rest);
    });
  }
  return rows;
}

/** The rows among these keys that exist. */
export function rowsOf(keys: readonly string[], values: readonly (Uint8Array | undefined)[]): Row[] {
  return keys.flatMap((key, i) => (values[i] ? [{ key, value: values[i] }] : []));
}

/** Splits unsealed rows into commits that the backend takes, leaving room in each for `reserved`. */
export function batchesOf(rows: readonly Row[], backend: Backend, reserved: readonly Row[] = []): Row[][] {
  const { batchBytes, batchRows } = backend.limits;
  const batches: Row[][] = [];
  let room = 0;
  for (const row of rows) {
    const size = row.key.length + row.value.length + ENVELOPE_BYTES;
    const batch = batches.at(-1);
    // Deletes and the format record count as rows too, and no commit has more than four of those beside its puts.
    if (batch && size <= room && batch.length + reserved.length + 4 < batchRows) batch.push(row);
    else {
      batches.push([row]);
      room = batchBytes - sizeOfRows(reserved) - ENVELOPE_BYTES * reserved.length;
    }
    room -= size;
  }
  return batches;
}
