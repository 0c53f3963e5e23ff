import { wrapBackend } from "../support/backends.js";
import { seeded } from "../support/seeded.js";

const realSetTimeout = setTimeout;
const nextTask = () => new Promise((resolve) => (globalThis.setImmediate ?? realSetTimeout)(resolve));

/** Lets one backend call take effect at a time, and one result come back, in an order that a seed decides. */
export class Scheduler {
  /** Counts the commits that the store has accepted. */
  commits = 0;
  #events = [];
  #random;

  constructor(seed) {
    this.#random = seeded(seed);
  }

  /**
   * `applied` hears of each accepted commit and its number as it takes effect, and all else waits for it.
   * `acknowledged` hears the number as the result comes back.
   */
  gate(backend, limits, { applied, acknowledged }) {
    const gated = (call) => (request) =>
      new Promise((resolve, reject) => {
        this.#events.push(async () => {
          const result = await call(request).catch(reject);
          const number = result === true ? ++this.commits : undefined;
          if (number) await applied(request, number);
          this.#events.push(() => {
            if (number) acknowledged(number);
            resolve(result);
          });
        });
      });
    return wrapBackend(backend, {
      limits,
      read: gated((request) => backend.read(request)),
      commit: gated((commit) => backend.commit(commit)),
    });
  }

  /** In place of `setTimeout`, so that a saver's backoff is one more event, and no real time decides anything. */
  setTimeout = (callback) => void this.#events.push(callback);

  /** Runs events until all this work has ended. */
  async finish(work) {
    let open = work.length;
    const all = Promise.allSettled(work.map((promise) => promise.finally(() => open--)));
    for (await nextTask(); open > 0; await nextTask()) {
      await this.#events.splice(this.#random.below(this.#events.length), 1)[0]?.();
    }
    for (const { status, reason } of await all) if (status === "rejected") throw reason;
  }
}
