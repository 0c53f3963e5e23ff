import { hasInput, type IdleRuns, readIdleRuns } from "../runs/index.js";
import type { Snapshot } from "../threads/index.js";
import { readSide, type Session, type Side } from "../threads/replication/index.js";

export interface RunSide extends Side, IdleRuns {}

export interface SideRequest {
  readonly hubId: string;
  readonly threadId: string;
  /** Other keys to read in the same round trip. */
  readonly keys?: readonly string[];
  /** Whether the caller has the thread's lock. */
  readonly isLocked?: boolean | undefined;
}

/** Reads a thread for sync. It is `busy` while a live run holds it. */
export async function readRunSide(session: Session, request: SideRequest): Promise<RunSide> {
  const { hubId, threadId, keys, isLocked = false } = request;
  let runs: IdleRuns = { run: undefined, firstQueued: undefined };
  const isBusy = async (snapshot: Snapshot): Promise<boolean> => {
    const found = await readIdleRuns(snapshot, threadId, isLocked);
    if (found !== "busy") runs = found;
    return found === "busy";
  };
  return { ...(await readSide(session, hubId, threadId, isBusy, keys)), ...runs };
}

/** Whether it holds nothing that a conflict must keep. */
export function isEmpty({ live, run }: RunSide): boolean {
  return !live?.head.history.count && !hasInput(run);
}
