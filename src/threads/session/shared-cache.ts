import { equalBytes } from "../../base/bytes.js";
import type { BlobTable } from "../blobs/table.js";
import type { StoredHead } from "../schema/head.js";
import { ThreadCache } from "./cache.js";

const MAX_BYTES = 16 * 1024 * 1024;
/** About what an entry weighs without its blobs and its head's bytes. */
const ENTRY_BYTES = 4096;

/** Blobs that any store holds if it has exactly this head. No two commits anywhere write the same head. */
interface Entry {
  readonly head: StoredHead;
  /** The table of the saver that left the entry, which may still add to it. Others only copy it. */
  readonly blobs: BlobTable;
  readonly weight: number;
}

/** What savers leave for later savers of the same process, least recently left first. It holds no promises. */
export class SharedCache {
  weight = 0;
  readonly #maxBytes: number;
  readonly #entries = new Map<string, Entry>();

  constructor(maxBytes: number = MAX_BYTES) {
    this.#maxBytes = maxBytes;
  }

  get(key: string): Entry | undefined {
    return this.#entries.get(key);
  }

  set(key: string, head: StoredHead, blobs: BlobTable): void {
    const weight = ENTRY_BYTES + key.length + head.bytes.length + blobs.weight;
    const old = this.#entries.get(key);
    // A saver that only polls the head must not displace the blobs of one that ran the turn.
    if (old && old.weight > weight && equalBytes(old.head.bytes, head.bytes)) return;
    this.delete(key);
    if (weight > this.#maxBytes) return;
    this.#entries.set(key, { head, blobs, weight });
    this.weight += weight;
    for (const oldest of this.#entries.keys()) {
      if (this.weight <= this.#maxBytes) break;
      this.delete(oldest);
    }
  }

  delete(key: string): void {
    this.weight -= this.#entries.get(key)?.weight ?? 0;
    this.#entries.delete(key);
  }

  clear(): void {
    this.#entries.clear();
    this.weight = 0;
  }
}

/**
 * A saver's cache of a thread that starts from what an earlier saver left, and leaves its own blobs in turn.
 *
 * It leaves only blobs that it read at one head, or added by its own commits from there. Any other head may come from
 * a restored backup that has moved on, where the same positions hold other blobs.
 */
export class SharingThreadCache extends ThreadCache {
  readonly #shared: SharedCache;
  readonly #key: string;
  /** The head that the cached blobs are known to go with. */
  #proven: StoredHead | undefined;
  /** Whether that head only reserves positions. Their blobs are written later, so a backup can have it without them. */
  #reserves = false;
  /** Whether it has met another's head with blobs in hand. It then leaves nothing more. */
  #isMixed = false;
  /** The table that this cache last left. */
  #left: BlobTable | undefined;

  /** Only caches with the same `store` share with each other. */
  constructor(threadId: string, shared: SharedCache, store: string) {
    super(threadId);
    this.#shared = shared;
    this.#key = JSON.stringify([store, threadId]);
  }

  override guessHead(): StoredHead | undefined {
    return this.#shared.get(this.#key)?.head;
  }

  /** The saver has decoded this head itself, so it has the encryption key of the blobs that go with it. */
  override sawHead(head: StoredHead | null): void {
    super.sawHead(head);
    this.#dropRemoved(head);
    if (!head) return;
    if (equalBytes(head.bytes, this.#proven?.bytes)) return;
    this.#withdraw();
    const { blobs } = this.epochOf(head);
    this.#isMixed ||= blobs.end > 0;
    this.#proven = this.#isMixed ? undefined : head;
    const entry = this.#shared.get(this.#key);
    if (!entry || !equalBytes(entry.head.bytes, this.#proven?.bytes)) return;
    // The table may have grown since, by commits that this store lacks.
    const stored = entry.blobs.positions().filter((position) => position < head.blobs.next);
    blobs.inherit(entry.blobs, stored);
  }

  override committed(from: Uint8Array | undefined, head: StoredHead | null): void {
    super.committed(from, head);
    this.#dropRemoved(head);
    if (!head) return;
    const before = from && this.#proven;
    this.#reserves = head.commits === (before?.commits ?? 0);
    this.#proven = equalBytes(from, before?.bytes) ? head : undefined;
  }

  override trim(budget: number): void {
    super.trim(budget);
    const head = this.#proven;
    if (!head || this.#reserves || !equalBytes(head.bytes, this.head?.bytes)) return;
    this.#left = this.epochOf(head).blobs;
    if (this.#left.weight > budget) this.#shared.delete(this.#key);
    else this.#shared.set(this.#key, head, this.#left);
  }

  /** An entry of another epoch may hold what has been removed from the store. */
  #dropRemoved(head: StoredHead | null): void {
    const left = this.guessHead();
    if (left?.incarnation !== head?.incarnation || left?.epoch !== head?.epoch) this.#shared.delete(this.#key);
  }

  #withdraw(): void {
    if (this.#shared.get(this.#key)?.blobs === this.#left) this.#shared.delete(this.#key);
  }
}
