import { optionsOf } from "../base/arguments.js";
import { now } from "../base/clock.js";
import { invalidArgument } from "../base/errors.js";
import { requireEventName, WAIT_TASK } from "../engine/index.js";
import { FENCE_KEY } from "../langgraph/writer.js";
import { ask, isInTask, type NodeConfig, once, parallelCallId } from "../pregel/index.js";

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

/** The time is saved as a task's result, so that it is the same each time that the node runs. */
async function wait(
  config: NodeConfig,
  event: string | undefined,
  time: (() => number) | undefined,
): Promise<{ payload?: unknown }> {
  const key = JSON.stringify([parallelCallId(config), `wait for ${event ?? ""}`]);
  const until = time && ((await once(config, WAIT_TASK, key, async () => time())) as number);
  const timed = { wait: { ...(until !== undefined && { until }), ...(event && { event }) } };
  return ask<{ payload?: unknown }>(config, null, { key, timed }).answer;
}

/**
 * Pauses the run for so many milliseconds, or until a date. It holds no lock, timer or isolate meanwhile. The node then
 * runs again from its start, and this returns.
 *
 * @example
 * await sleep(config, 60 * 60 * 1000);
 */
export async function sleep(config: NodeConfig, time: number | Date): Promise<void> {
  requireDurableRun(config, "sleep");
  if (time instanceof Date && Number.isNaN(time.getTime())) throw invalidArgument("sleep was given an invalid Date.");
  const ms = time instanceof Date ? 0 : requireDuration(time, "The time of sleep");
  await wait(config, undefined, () => (time instanceof Date ? Math.max(0, time.getTime()) : now() + ms));
}

/**
 * Pauses the run until its thread is sent an event of this name, and resolves to that event's payload. After `timeoutMs`
 * it resolves to `undefined`. As with `sleep`, the node runs again from its start.
 *
 * @example
 * const payment = await waitForEvent<{ amount: number }>(config, "paid", { timeoutMs: 86_400_000 });
 */
export async function waitForEvent<Payload = unknown>(
  config: NodeConfig,
  name: string,
  options?: { readonly timeoutMs?: number | undefined },
): Promise<Payload | undefined> {
  const { timeoutMs } = optionsOf(options, "waitForEvent", { timeoutMs: true });
  requireDurableRun(config, "waitForEvent");
  const ms = timeoutMs == null ? undefined : requireDuration(timeoutMs, "timeoutMs");
  const { payload } = await wait(config, requireEventName(name), ms === undefined ? undefined : () => now() + ms);
  return payload as Payload | undefined;
}
