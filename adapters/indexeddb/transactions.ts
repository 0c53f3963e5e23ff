// The requests of a call share one wait. With a promise for each, as the `idb` package has, a chat's reads take 1.04 times
// as long, its commits 1.05 and its whole turns 1.06 (medians of 200 alternating pairs in one run, in Chromium 156).

import type { Commit, KeyRange, ReadRequest, ReadResult, Row, Scan } from "../../src/backend/backend.js";
import { equalBytes } from "../../src/base/bytes.js";

/** `getAllRecords` is not yet in every browser. */
interface ObjectStore extends IDBObjectStore {
  getAllRecords?(options: { query: IDBKeyRange; count: number; direction: IDBCursorDirection }): IDBRequest<Row[]>;
}

const MAX_COUNT = 2 ** 32 - 1;

/** Resolves with the last answer. The end of the transaction would come one trip to the browser's store later. */
export function read(store: ObjectStore, { keys, scans }: ReadRequest): Promise<ReadResult> {
  return new Promise((resolve, reject) => {
    store.transaction.onabort = () => reject(errorOf(store.transaction));
    const gets: IDBRequest<Uint8Array | undefined>[] = keys.map((key) => store.get(key));
    const results: Row[][] = [];
    let pending = scans.length + 1;
    const settle = (): void => {
      if (--pending === 0) resolve({ values: gets.map((get) => get.result), scans: results });
    };

    // Requests succeed in order, and one that fails aborts the rest.
    const lastGet = gets.at(-1);
    if (lastGet) lastGet.onsuccess = settle;
    else settle();
    for (const [index, scan] of scans.entries()) {
      startScan(store, scan, (rows) => {
        results[index] = rows;
        settle();
      });
    }
    // Chromium delivers a notice to a frozen tab, but not the answers to the read that follows. Left open, that read
    // would block every other tab's writes. Only a cursor needs the transaction to stay open.
    if (store.getAllRecords || !scans.some(({ reverse }) => reverse)) store.transaction.commit();
  });
}

function startScan(store: ObjectStore, scan: Scan, done: (rows: Row[]) => void): void {
  const query = toQuery(scan);
  const count = Math.min(scan.limit, MAX_COUNT);
  if (store.getAllRecords) {
    const records = store.getAllRecords({ query, count, direction: scan.reverse ? "prev" : "next" });
    records.onsuccess = () => done(records.result.map(({ key, value }) => ({ key, value })));
  } else if (!scan.reverse) {
    const keys = store.getAllKeys(query, count);
    const values: IDBRequest<Uint8Array[]> = store.getAll(query, count);
    values.onsuccess = () => {
      const found = values.result;
      done(keys.result.map((key, index) => ({ key: key as string, value: found[index]! })));
    };
  } else {
    const rows: Row[] = [];
    const request = store.openCursor(query, "prev");
    request.onsuccess = () => {
      const cursor = request.result;
      if (cursor) rows.push({ key: cursor.key as string, value: cursor.value as Uint8Array });
      if (cursor && rows.length < count) cursor.continue();
      else done(rows);
    };
  }
}

/** Writes without waiting for the expected values, and takes it all back if one turns out wrong. */
export function commit(store: IDBObjectStore, { expect, deleteRanges, deletes, puts }: Commit): Promise<boolean> {
  const { transaction } = store;
  return new Promise((resolve, reject) => {
    let conflict = false;
    // Over quota a put may succeed and its transaction still abort, so only `complete` counts.
    transaction.oncomplete = () => resolve(true);
    transaction.onabort = () => (conflict ? resolve(false) : reject(errorOf(transaction)));
    const abortOnError = (step: () => void): void => {
      try {
        step();
      } catch (error) {
        reject(error);
        // Left alone, the transaction would commit the requests made before the one that threw.
        transaction.abort();
      }
    };

    abortOnError(() => {
      const gets: IDBRequest<Uint8Array | undefined>[] = expect.map(({ key }) => store.get(key));
      const removals = [...deleteRanges.map(toQuery), ...deletes].map((query) => store.delete(query));
      // Chromium measures its usage when a put arrives, so deletes make room for the puts only if they have run by then.
      const deletesFirst = deleteRanges.length > 0 && puts.length > 0;
      const sendPuts = (): void => {
        for (const { key, value } of puts) store.put(withOwnBuffer(value), key);
      };
      const decide = (): void => {
        conflict = !expect.every(({ value }, index) => equalBytes(gets[index]?.result, value));
        if (conflict) return transaction.abort();
        if (deletesFirst) sendPuts();
        transaction.commit();
      };
      if (!deletesFirst) sendPuts();
      const last = (deletesFirst ? removals : gets).at(-1);
      if (last) last.onsuccess = () => abortOnError(decide);
      else decide();
    });
  });
}

function toQuery({ start, end }: KeyRange): IDBKeyRange {
  return IDBKeyRange.bound(start, end, false, true);
}

/** IndexedDB stores the whole buffer behind a view. */
function withOwnBuffer(bytes: Uint8Array): Uint8Array {
  return bytes.byteLength === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
}

function errorOf(transaction: IDBTransaction): DOMException {
  return transaction.error ?? new DOMException("The browser aborted the transaction.", "AbortError");
}
