import { now } from "../../base/clock.js";

// Stop in the classic `useStream` closes its stream, and then sends a cancel and a read of the state at the same time.
// The read can arrive first. So a read that closely follows a closed stream gives the cancel time to arrive.

/** How far the cancel may lag behind the closing of the stream. */
const CANCEL_LAG_MS = 250;

/** When a reader last left each run. A Worker makes a server for each request, so they all share this. */
const departures = new Map<string, number>();

/** How much longer a cancel of this run is likely to be on its way. */
export function cancelExpectedMs(runId: string | undefined): number {
  const leftAt = runId === undefined ? undefined : departures.get(runId);
  return leftAt === undefined ? 0 : Math.max(0, CANCEL_LAG_MS - Math.abs(now() - leftAt));
}

export function noteDeparture(runId: string): void {
  for (const id of departures.keys()) if (cancelExpectedMs(id) === 0) departures.delete(id);
  departures.set(runId, now());
}
