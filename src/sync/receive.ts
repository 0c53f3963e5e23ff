import { malformed } from "../codec/cbor.js";
import { arrivedLease, hasInput } from "../runs/index.js";
import {
  type Arrival,
  applyDelta,
  type Fields,
  type Parting,
  type Receipt,
  stagePart,
} from "../threads/replication/index.js";
import { blameSender } from "./envelope.js";
import type { Parcel } from "./protocol.js";
import type { RunSide } from "./run-state.js";

/** Whether the parcel must wait. A whole thread would take the place of this one, and so drop its queued runs. */
export function mustWait({ firstQueued }: RunSide, { batch }: Parcel): boolean {
  return batch.kind === "part" && firstQueued !== undefined;
}

/** Stores a parcel on either side. `fields` replace the thread's metadata when the thread moves. */
export async function receive(
  side: RunSide,
  { batch, run, claimant }: Parcel,
  fields: Fields | undefined,
  parting?: Parting,
): Promise<Receipt> {
  const arrival: Arrival = {
    fields,
    claimant,
    planRun: (head, put, isLast) => arrivedLease(side.threadId, head, isLast ? run : undefined, put, side.head),
    hasOwnInput: hasInput(side.run),
    bringsInput: hasInput(run),
    firstQueued: side.firstQueued,
  };
  try {
    if (batch.kind === "part") return await stagePart(side, batch, arrival, parting);
    return await applyDelta(side, side.live ?? malformed(), batch, arrival);
  } catch (error) {
    throw blameSender(error);
  }
}
