import { optionsOf } from "../base/arguments.js";
import { now } from "../base/clock.js";
import { invalidArgument } from "../base/errors.js";
import { requireEventName, STATELESS_KEY, WAIT_TASK, type WaitAnswer } from "../engine/index.js";
import { FENCE_KEY } from "../langgraph/writer.js";
import { ask, isInTask, type NodeConfig, once, parallelCallId } from "../pregel/index.js";
import { together } from "./together.js";

/** The latest time that a `Date` can hold. */
const MAX_TIME = 8.64e15;

/** A plain call of a graph ends at a wait, and nothing would go on with it. */
export function requireDurableRun(config: NodeConfig, what: string): void {
  if (isInTask(config) && config.configurable?.[FENCE_KEY]) return;
  throw invalidArgument(`${what} needs the config of a node or a tool, in a run of durableThread or agentServer.`);
}

export function requireDuration(ms: unknown, name: string): number {
  if (typeof ms === "number" && ms >= 0 && now() + ms <= MAX_TIME) return Math.ceil(ms);
  throw invalidArgument(`${name} must be a number of milliseconds that is not negative or endless.`);
}

/** A wait ends at its event or at its time, and has at least one of them. */
interface Wait {
  readonly event?: string;
  readonly time: (() => number) | undefined;
}

/** Each time is saved as a task's result, so that it is the same whenever the node runs. */
async function firstOf(config: NodeConfig, waits: readonly Wait[]): Promise<WaitAnswer> {
  if (config.configurable?.[STATELESS_KEY] && waits.every(({ time }) => !time)) {
    throw invalidArgument(
      "No event can reach a stateless run. Start it on a thread, or give waitForEvent a timeoutMs.",
    );
  }
  const key = JSON.stringify([parallelCallId(config), ...waits.map(({ event = "" }) => `wait for ${event}`)]);
  const ends = waits.map(async ({ event, time }) => ({
    ...(time && { until: (await once(config, WAIT_TASK, key, async () => time())) as number }),
    ...(event && { event }),
  }));
  return ask<WaitAnswer>(config, null, { key, timed: { wait: await Promise.all(ends) } }).answer;
}

/** It is not `async`, since its caller must get the very promise that `together` watches. */
function wait(config: NodeConfig, checked: () => Wait): Promise<unknown> {
  try {
    return together(config, checked(), (waits) => firstOf(config, waits));
  } catch (error) {
    return Promise.reject(error);
  }
}

/**
 * Pauses the run for so many milliseconds, or until a date. It holds no lock, timer or isolate meanwhile. The node then
 * runs again from its start, and this returns.
 *
 * @example
 * await sleep(config, 60 * 60 * 1000);
 */
export function sleep(config: NodeConfig, time: number | Date): Promise<void> {
  return wait(config, () => {
    requireDurableRun(config, "sleep");
    if (time instanceof Date && Number.isNaN(time.getTime())) throw invalidArgument("sleep was given an invalid Date.");
    const ms = time instanceof Date ? 0 : requireDuration(time, "The time of sleep");
    return { time: () => (time instanceof Date ? Math.max(0, time.getTime()) : now() + ms) };
  }) as Promise<void>;
}

/**
 * Pauses the run until its thread is sent an event of this name, and resolves to that event's payload. After `timeoutMs`
 * it resolves to `undefined`. As with `sleep`, the node runs again from its start.
 *
 * @example
 * const payment = await waitForEvent<{ amount: number }>(config, "paid", { timeoutMs: 86_400_000 });
 */
export function waitForEvent<Payload = unknown>(
  config: NodeConfig,
  name: string,
  options?: { readonly timeoutMs?: number | undefined },
): Promise<Payload | undefined> {
  return wait(config, () => {
    const { timeoutMs } = optionsOf(options, "waitForEvent", { timeoutMs: true });
    requireDurableRun(config, "waitForEvent");
    const ms = timeoutMs == null ? undefined : requireDuration(timeoutMs, "timeoutMs");
    return { event: requireEventName(name), time: ms === undefined ? undefined : () => now() + ms };
  }) as Promise<Payload | undefined>;
}
