import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

const WINDOW_MS = 60;
/** The system counts in ticks of 10 ms. */
const QUIET_MS = 10;
const MAX_WINDOWS = 50;

function busyMs(): number {
  return cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);
}

/**
 * Waits for the processors to fall idle, for three seconds at most. A saver's collector and its database go on working
 * after its turns, and whoever is timed next would pay for that.
 */
export async function untilQuiet(): Promise<void> {
  for (let i = 0; i < MAX_WINDOWS; i++) {
    const before = busyMs();
    await sleep(WINDOW_MS);
    if (busyMs() - before <= QUIET_MS) return;
  }
}
