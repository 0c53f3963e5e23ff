import { Cron as Croner } from "croner";
import { now } from "../../base/clock.js";
import { messageOf, quote } from "../../base/errors.js";
import { badRequest } from "../http/errors.js";
import type { Cron } from "./stored.js";

type Timing = Pick<Cron, "schedule" | "timezone">;

/** A time that the change to or from daylight saving time skips or repeats fires once, unless the expression has a `*` in it. */
const OPTIONS = { mode: "5-or-6-parts", sloppyRanges: true, fixedTimeRule: "no-wildcard" } as const;

function firstAfter({ schedule, timezone }: Timing, time: number): number | undefined {
  return new Croner(schedule, { ...OPTIONS, timezone: timezone ?? "UTC" }).nextRun(new Date(time))?.getTime();
}

/** Throws a 422 that names a bad expression or zone. */
export function requireTiming(timing: Timing): void {
  const { schedule, timezone } = timing;
  try {
    new Intl.DateTimeFormat("en", { timeZone: timezone ?? "UTC" }).format(0);
  } catch {
    throw badRequest(`The timezone ${quote(String(timezone))} is not known. Give a name such as "Europe/Lisbon".`);
  }
  const refusal = `The schedule ${quote(schedule)} is not a valid cron expression.`;
  // Croner would take this for the date of a single firing.
  if (schedule.includes(":")) throw badRequest(`${refusal} For a single run, use after_seconds.`);
  let first: number | undefined;
  try {
    first = firstAfter(timing, now());
  } catch (error) {
    throw badRequest(`${refusal} ${messageOf(error).replace(/^Cron\w+: /, "")}`);
  }
  if (first === undefined) throw badRequest(`${refusal} No date matches it.`);
}

/** A cron's next firing. It is counted from now, so that firings which were missed start once in all. */
export function nextTime(cron: Cron): number | undefined {
  const time = cron.enabled ? firstAfter(cron, Math.max(now(), cron.firedAt ?? 0)) : undefined;
  return time !== undefined && time <= (cron.endTime ?? Infinity) ? time : undefined;
}
