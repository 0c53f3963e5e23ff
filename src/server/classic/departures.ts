import { now } from "../../base/clock.js";

// Stop in the classic `useStream` closes its stream, and then sends a cancel and a read of the state at the same time.
// The read can arrive first. So a read that closely follows a closed stream gives the cancel time to arrive and be stored.

/** How far the cancel may lag behind the closing of the stream. */
const CANCEL_LAG_MS = 250;
/** The longest that a read waits for a cancel that has arrived to be stored. */
const CANCEL_STORING_MS = 3000;

/** By run: from when, and for how long, its cancel is expected. A Worker makes a server for each request, so they all share this. */
const expected = new Map<string, { readonly since: number; readonly ms: number }>();

/** How much longer a cancel of this run is likely to be on its way. */
export function cancelExpectedMs(runId: string): number {
  const { since = 0, ms = 0 } = expected.get(runId) ?? {};
  return Math.max(0, ms - Math.abs(now() - since));
}

function expectCancel(runId: string, ms: number): void {
  for (const id of expected.keys()) if (cancelExpectedMs(id) === 0) expected.delete(id);
  if (cancelExpectedMs(runId) < ms) expected.set(runId, { since: now(), ms });
}

export function noteDeparture(runId: string): void {
  expectCancel(runId, CANCEL_LAG_MS);
}

export function noteCancel(runId: string): void {
  expectCancel(runId, CANCEL_STORING_MS);
}
