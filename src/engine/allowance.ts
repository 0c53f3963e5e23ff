import { crc32OfText } from "../base/bytes.js";
import { isPerRequest, localHolds, perSaver, queriesLeft } from "../runs/index.js";
import type { ThreadStore } from "../threads/index.js";

/** What a stream keeps for its last events. */
const RESERVE = 8;
/** What it takes to start, log and end a reply of 40 seconds. */
const RUN_QUERIES = 37;

/** Ends a stream whose request is running out of queries. Its client opens another, which starts with all of them. */
export class OutOfQueries extends Error {}

/**
 * Resolves to whether another run may start beside or after this work. Runs that share a request's queries would all be
 * cut off together, so there it waits for the work, and then asks what is left.
 */
export async function mayStartAnother(threads: ThreadStore, work?: Promise<unknown>): Promise<boolean> {
  if (!isPerRequest(threads)) return true;
  await work;
  return queriesLeft(threads) >= RUN_QUERIES;
}

/** Whether a wait should end, so that its caller can still use the store. */
export function isShortOfQueries(threads: ThreadStore): boolean {
  const left = queriesLeft(threads);
  return left >= 0 && left < RESERVE;
}

/** Runs a task on another saver of the same request, so that both count the queries of both. */
export async function sharingQueries(
  own: ThreadStore,
  other: ThreadStore | undefined,
  task: () => Promise<void>,
): Promise<void> {
  const [ours, theirs] = [own.backend.shared.quota, other?.backend.shared.quota];
  if (!ours || !theirs || ours === theirs) return task();
  theirs.used += ours.used;
  await task().finally(() => (ours.used = theirs.used));
}

/** The queries that are left to a request, on a store that limits them. */
export class Allowance {
  /** A hash of the client, while the saver has served only one request. */
  client: string | undefined;
  readonly #threads: ThreadStore;
  #requests = 0;
  #hasWaited = false;
  #runs = 0;
  #reserve = RESERVE;

  constructor(threads: ThreadStore) {
    this.#threads = threads;
  }

  /** How many requests the saver has served. */
  get requests(): number {
    return this.#requests;
  }

  /** `client` gives what tells the request's client from others. */
  beginRequest(client: () => string): void {
    const isOnly = ++this.#requests === 1 && this.#threads.backend.shared.quota;
    this.client = isOnly ? (crc32OfText(client()) >>> 0).toString(36) : undefined;
  }

  /** Call it before a stream waits. */
  beforeWait(): void {
    this.#hasWaited = true;
    if (this.#left >= this.#reserve || this.#runs > 0 || localHolds(this.#threads).size > 0) return;
    throw new OutOfQueries("This request has used up its queries.");
  }

  /** Whether this request should run a reply. If not, its stream ends at its next wait, and the one that follows does. */
  hasRoomForRun(): boolean {
    const hasRoom = !this.#hasWaited || this.#left >= RUN_QUERIES;
    if (!hasRoom) this.#reserve = RUN_QUERIES;
    return hasRoom;
  }

  /** The request must last as long as a run that it is starting. */
  async during<T>(run: Promise<T>): Promise<T> {
    this.#runs++;
    // It then ends while its user reads, and not only when the next run is to start.
    this.#reserve = RUN_QUERIES;
    return run.finally(() => this.#runs--);
  }

  get #left(): number {
    // The count of a saver that serves several requests says nothing of any one.
    return this.#requests === 1 ? queriesLeft(this.#threads) : Infinity;
  }
}

export const allowanceOf: (threads: ThreadStore) => Allowance = /* @__PURE__ */ perSaver(
  (threads) => new Allowance(threads),
);
