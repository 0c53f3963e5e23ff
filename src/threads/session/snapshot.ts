import type { ReadResult, Scan } from "../../backend/backend.js";
import { equalBytes } from "../../base/bytes.js";
import { StaleError } from "../../base/conflict.js";
import { DamageError, MISSING } from "../../base/errors.js";
import type { Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import type { Source } from "../../storage/chunks.js";
import type { RecordStore } from "../../storage/record-store.js";
import { decodeHead, type StoredHead } from "../schema/head.js";
import { headKey, metadataKey, ThreadKeys } from "../schema/keys.js";
import { continuesTrail } from "../schema/trail.js";
import type { EpochCache, ThreadCache } from "./cache.js";

export interface HeadAndRows extends ReadResult {
  readonly head: StoredHead | null;
}

function descendsFrom(head: StoredHead, earlier: StoredHead): boolean {
  return continuesTrail(head.trail, earlier.trail) || equalBytes(head.bytes, earlier.bytes);
}

/** Reads a thread's head, with anything else from the same moment, and brings the cache up to date. */
export async function readHead(
  records: RecordStore,
  cache: ThreadCache,
  keys: readonly string[] = [],
  scans: readonly Scan[] = [],
): Promise<HeadAndRows> {
  const key = headKey(cache.threadId);
  const { head: before, lastSeen } = cache;
  // Every thread has a metadata record, which tells a lost head from a thread that does not exist.
  const result = await records.read([key, ...keys, ...(before ? [] : [metadataKey(cache.threadId)])], scans);
  const [bytes, ...values] = result.values;
  if (!bytes && before) {
    cache.head = undefined;
    return readHead(records, cache, keys, scans);
  }
  if (!before && values.pop() && !bytes) throw new DamageError(key, MISSING);
  let head: StoredHead | null = null;
  if (before && equalBytes(bytes, before.bytes)) head = before;
  else if (bytes) head = await decodeHead(records, cache.threadId, bytes);
  // Any other head may come from a restored backup, which reuses the cached positions for other blobs.
  if (head && head.incarnation === lastSeen?.incarnation && !descendsFrom(head, lastSeen)) cache.forget();
  // If a commit of ours resolved meanwhile, the cache is ahead of this read.
  if (cache.head === before) cache.sawHead(head);
  return { head, values, scans: result.scans };
}

/**
 * A consistent view of a thread across several reads. Each read also fetches the head, and throws `StaleError` if
 * anything was removed since the last. So a record that is referred to but not found is really lost.
 */
export class Snapshot implements Source {
  readonly records: RecordStore;
  readonly keys: ThreadKeys;
  readonly epochCache: EpochCache;
  /** As of the last read. Before the first it may be a guess from the cache. */
  head: StoredHead;
  /** The head that came with the first read. */
  firstHead: StoredHead | undefined;
  /** Gets each record that is decoded, and each value that is built. It can end the read by throwing. */
  meter: ((wire: Wire, built?: Data) => void) | undefined;
  readonly #cache: ThreadCache;
  readonly #pinned: boolean;

  /** A pinned snapshot tolerates no change at all, so that a commit can rely on what it read. */
  constructor(
    records: RecordStore,
    cache: ThreadCache,
    head: StoredHead,
    pinned = false,
    epochCache: EpochCache = cache.epochOf(head),
  ) {
    this.records = records;
    this.keys = new ThreadKeys(head.incarnation);
    this.epochCache = epochCache;
    this.head = head;
    this.#cache = cache;
    this.#pinned = pinned;
  }

  /** A snapshot that lets others append meanwhile, and shares this one's cache. */
  unpinned(): Snapshot {
    return new Snapshot(this.records, this.#cache, this.head, false, this.epochCache);
  }

  async read(keys: readonly string[], scans: readonly Scan[] = []): Promise<ReadResult> {
    const result = await readHead(this.records, this.#cache, keys, scans);
    const { head } = result;
    const last = this.head;
    if (head?.incarnation !== last.incarnation || head.epoch !== last.epoch || head.commits < last.commits) {
      throw new StaleError();
    }
    if (this.#pinned && !equalBytes(head.bytes, last.bytes)) throw new StaleError();
    // Until then, its cache goes with a head that may be long out of date.
    if (!this.firstHead && !descendsFrom(head, last)) throw new StaleError();
    this.firstHead ??= head;
    this.head = head;
    return result;
  }
}
