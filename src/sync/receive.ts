import { malformed } from "../codec/cbor.js";
import {
  type Arrival,
  applyDelta,
  type Fields,
  type Parting,
  type Receipt,
  type Side,
  stagePart,
} from "../threads/replication/index.js";
import { blameSender } from "./envelope.js";
import type { Parcel } from "./protocol.js";
import { arrivedLease } from "../runs/index.js";

/** Stores a parcel on either side. `fields` replace the thread's metadata when the thread moves. */
export async function receive(
  side: Side,
  { batch, run }: Parcel,
  fields: Fields | undefined,
  parting?: Parting,
): Promise<Receipt> {
  const arrival: Arrival = { fields, planRun: (head, put) => arrivedLease(side.threadId, head, run, put) };
  try {
    if (batch.kind === "part") return await stagePart(side, batch, arrival, parting);
    return await applyDelta(side, side.live ?? malformed(), batch, arrival);
  } catch (error) {
    throw blameSender(error);
  }
}
