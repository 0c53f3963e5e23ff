import { crc32OfText } from "../base/bytes.js";
import { CheckpointError } from "../base/errors.js";
import { noteOf, type RunChange } from "../runs/index.js";
import type { Head } from "../threads/index.js";

// A request that is sent twice starts one run. The caller looks for an earlier run with the key, and the commit that
// stores the new one makes sure that none has come since.

export interface RunKey {
  readonly id: string;
  /** A checksum of the request. */
  readonly digest: number;
  /** Whether the run started from an earlier checkpoint than the latest. */
  readonly forks: boolean;
}

/** Another run with this key may have been stored since the caller looked, so it must look again. */
export class KeyTakenError extends CheckpointError {
  constructor() {
    super("conflict", "Another request with the same key has just arrived.");
  }
}

export function hashOfKey(id: string): number {
  return crc32OfText(id) & 0xffff;
}

/** `seen` is the head at which the caller has looked. */
export function takeKey(change: RunChange, { id }: RunKey, seen: Head | undefined): void {
  const { keys, count } = change.note;
  const hash = hashOfKey(id);
  if (keys?.includes(hash) && count !== noteOf(change.tx.threadId, seen).count) throw new KeyTakenError();
  change.addKey(hash);
}
