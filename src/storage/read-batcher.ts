import type { ReadRequest, ReadResult } from "../backend/backend.js";
import type { Read, RecordStore } from "./record-store.js";

const batchers = /* @__PURE__ */ new WeakMap<RecordStore, ReadBatcher>();

/** For work on many threads at once: until it ends, the store's concurrent reads share their round trips. */
export async function batchReads<T>(records: RecordStore, work: () => Promise<T>): Promise<T> {
  const batcher = batchers.get(records) ?? new ReadBatcher(records.send);
  batchers.set(records, batcher);
  batcher.users++;
  records.send = batcher.read;
  try {
    return await work();
  } finally {
    if (--batcher.users === 0) {
      records.send = batcher.send;
      batchers.delete(records);
    }
  }
}

/** Sends one request at a time, which joins all the reads that have waited for the one before. */
class ReadBatcher {
  readonly send: Read;
  users = 0;
  #next: { readonly requests: ReadRequest[]; readonly result: Promise<ReadResult> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(send: Read) {
    this.send = send;
  }

  readonly read: Read = (request) => {
    if (!this.#next) {
      const requests: ReadRequest[] = [];
      const result = this.#last.then(() => {
        this.#next = undefined;
        return this.send({
          keys: requests.flatMap(({ keys }) => keys),
          scans: requests.flatMap(({ scans }) => scans),
        });
      });
      this.#next = { requests, result };
      this.#last = result.catch(() => {});
    }
    const { requests, result } = this.#next;
    const part = <T>(all: readonly T[], of: keyof ReadRequest): T[] => {
      const start = requests.slice(0, place).reduce((sum, earlier) => sum + earlier[of].length, 0);
      return all.slice(start, start + request[of].length);
    };
    const place = requests.push(request) - 1;
    return result.then(({ values, scans }) => ({ values: part(values, "keys"), scans: part(scans, "scans") }));
  };
}
