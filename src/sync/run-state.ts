import { holdsUnusedInput } from "../pregel/index.js";
import { type PortableRun, readPortableRun } from "../runs/index.js";
import type { Snapshot } from "../threads/index.js";
import { readSide, type Session, type Side } from "../threads/replication/index.js";

export interface RunSide extends Side {
  /** Absent if the thread has only been run without `durableThread`. */
  readonly run: PortableRun | undefined;
}

/** Reads a thread for sync, with the values of some other keys. It is `busy` unless it is between runs. */
export async function readRunSide(session: Session, threadId: string, keys?: readonly string[]): Promise<RunSide> {
  let run: PortableRun | undefined;
  const isBusy = async (snapshot: Snapshot): Promise<boolean> => {
    const found = await readPortableRun(snapshot, threadId, holdsUnusedInput);
    run = found === "busy" ? undefined : found;
    return found === "busy";
  };
  return { ...(await readSide(session, threadId, isBusy, keys)), run };
}
