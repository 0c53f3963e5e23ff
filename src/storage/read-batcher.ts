import type { ReadRequest, ReadResult } from "../backend/backend.js";

type Read = (request: ReadRequest) => Promise<ReadResult>;

/** While `batching` is under way, reads that wait together share one round trip. At other times each has its own. */
export class ReadBatcher {
  readonly #read: Read;
  #users = 0;
  #next: { readonly requests: ReadRequest[]; readonly result: Promise<ReadResult> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(read: Read) {
    this.#read = read;
  }

  async batching<T>(work: () => Promise<T>): Promise<T> {
    this.#users++;
    try {
      return await work();
    } finally {
      if (--this.#users === 0) this.#last = Promise.resolve();
    }
  }

  read(request: ReadRequest): Promise<ReadResult> {
    if (this.#users === 0) return this.#read(request);
    if (!this.#next) {
      const requests: ReadRequest[] = [];
      const result = this.#last.then(() => {
        this.#next = undefined;
        return this.#read({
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
  }
}
