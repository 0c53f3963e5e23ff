import { uuidv7 } from "uuidv7";
import { z } from "zod/v4";
import { now } from "../../base/clock.js";
import { quote } from "../../base/errors.js";
import { type Schedule, ScheduleChangedError, type StoredSchedule } from "../../engine/index.js";
import type { Requester } from "../access.js";
import { cronRunBody, specOfBody } from "../classic/request.js";
import type { ServerContext } from "../context.js";
import { readBody } from "../http/body.js";
import { badRequest, HttpError } from "../http/errors.js";
import { present } from "../http/guard.js";
import { selected } from "../http/json.js";
import { count, fields, MAX_PAGE } from "../http/schema.js";
import type { AddRoute, RouteCall } from "../router.js";
import { authorizeRun } from "../run-access.js";
import { orderOf, targetOf } from "../run-order.js";
import { nextTime, requireTiming } from "./cron-time.js";
import { type Cron, jobOf, requireStorable, scheduleOf } from "./stored.js";

const SORTABLE = [
  "cron_id",
  "assistant_id",
  "thread_id",
  "created_at",
  "updated_at",
  "next_run_date",
  "end_time",
] as const;
const OTHER_FIELDS = [
  "schedule",
  "timezone",
  "payload",
  "user_id",
  "metadata",
  "enabled",
  "on_run_completed",
  "now",
] as const;

const timing = {
  schedule: z.string().max(200),
  timezone: z.string().max(100).nullish(),
  // Python sends a time without a zone as it is, which then counts as UTC.
  end_time: z.iso.datetime({ offset: true, local: true }).nullish(),
  enabled: z.boolean().nullish(),
  on_run_completed: z.enum(["delete", "keep"]).nullish(),
};
const create = cronRunBody.extend(timing);
const patch = create
  .omit({ assistant_id: true, stream_mode: true })
  .partial()
  .extend({ stream_mode: z.unknown().optional() });
const filter = z.strictObject({
  assistant_id: z.string().nullish(),
  thread_id: z.string().min(1).nullish(),
  enabled: z.boolean().nullish(),
  metadata: fields.nullish(),
});
const search = filter.extend({
  limit: count(1, MAX_PAGE, 10),
  offset: count(0, Number.MAX_SAFE_INTEGER, 0),
  sort_by: z.enum(SORTABLE).nullish(),
  sort_order: z.enum(["asc", "desc"]).nullish(),
  select: z.array(z.enum([...SORTABLE, ...OTHER_FIELDS])).nullish(),
});

type CronJson = Record<(typeof SORTABLE)[number], string | null> & Record<string, unknown>;

function isoOf(time: number | null | undefined): string | null {
  return time == null ? null : new Date(time).toISOString();
}

function cronJson({ id, threadId, due }: Schedule, cron: Cron): CronJson {
  const { body, user, keepsThreads } = cron;
  const userId: unknown = typeof user === "object" ? (user as { id?: unknown } | null)?.id : user;
  return {
    cron_id: id,
    assistant_id: body.assistant_id,
    thread_id: threadId || null,
    on_run_completed: threadId ? null : keepsThreads ? "keep" : "delete",
    schedule: cron.schedule,
    timezone: cron.timezone,
    end_time: isoOf(cron.endTime),
    enabled: cron.enabled,
    next_run_date: isoOf(due),
    created_at: isoOf(cron.createdAt),
    updated_at: isoOf(cron.updatedAt),
    payload: body,
    metadata: body.metadata ?? {},
    user_id: typeof userId === "string" || typeof userId === "number" ? String(userId) : null,
  };
}

/** A cron with a request's fields. A cron runs as whoever has last said what it does, so nobody acts as another. */
function amended(before: Cron, given: z.infer<typeof patch>, user: unknown): Cron {
  const { schedule, timezone, end_time, enabled, on_run_completed, ...rest } = given;
  const run = present(rest);
  const metadata = run.metadata && { ...(before.body.metadata as object), ...run.metadata };
  const endTime = end_time && Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(end_time) ? end_time : `${end_time}Z`);
  return {
    ...before,
    ...present({ schedule, enabled }),
    ...(timezone !== undefined && { timezone }),
    ...(endTime !== undefined && { endTime: endTime as number | null }),
    ...(on_run_completed && { keepsThreads: on_run_completed === "keep" }),
    ...(Object.keys(run).length > 0 && { user, body: { ...before.body, ...run, ...present({ metadata }) } }),
    updatedAt: now(),
  };
}

export function cronRoutes(route: AddRoute, server: ServerContext): void {
  const { engine, settings } = server;

  /** Throws unless this user could start the cron's run now. */
  async function requireRunnable(requester: Requester, threadId: string, { body }: Cron): Promise<void> {
    const spec = { ...specOfBody(body, server), createsThread: !threadId };
    const id = threadId || uuidv7();
    const target = targetOf(server, id, spec);
    await authorizeRun(server, requester, target, spec);
    const thread = threadId ? await target.thread() : undefined;
    if (!thread && spec.input === undefined) throw badRequest("A cron with no thread needs an input.");
    const assistant = await target.assistant();
    requireStorable(server, assistant, spec);
    await engine.check(
      id,
      await orderOf(server, { engine, threadId: id, thread, assistant, user: requester.user }, spec),
    );
  }

  async function add({ req, requester }: RouteCall<never>, threadId: string): Promise<Response> {
    const { assistant_id, ...given } = await readBody(req.raw, create, settings);
    const { user } = requester;
    const defaults = { schedule: "", timezone: null, endTime: null, enabled: true, keepsThreads: false };
    const cron = amended(
      { ...defaults, kind: "cron", user, body: { assistant_id }, createdAt: now(), updatedAt: 0 },
      given,
      user,
    );
    requireTiming(cron);
    await requireRunnable(requester, threadId, cron);
    const to = scheduleOf(uuidv7(), threadId, nextTime(cron), cron);
    await engine.schedules.store({ to });
    return Response.json(cronJson(to, cron));
  }

  async function* cronsIn(threadId?: string): AsyncGenerator<[StoredSchedule, Cron]> {
    for await (const schedule of engine.schedules.list(threadId)) {
      const job = jobOf(schedule);
      if (job.kind === "cron") yield [schedule, job];
    }
  }

  /** Only those of the threads whose crons the user may read. */
  async function matching(requester: Requester, query: z.infer<typeof filter>): Promise<CronJson[]> {
    const threadId = query.thread_id ?? undefined;
    await requester.require("cron.read", { threadId });
    const hasMetadata = server.core.values.matcher(query.metadata ?? {});
    const found: CronJson[] = [];
    for await (const [schedule, cron] of cronsIn(threadId)) {
      const json = cronJson(schedule, cron);
      const isMatch =
        json.assistant_id === (query.assistant_id ?? json.assistant_id) &&
        cron.enabled === (query.enabled ?? cron.enabled);
      if (!isMatch || !hasMetadata(json.metadata as Record<string, unknown>)) continue;
      if (threadId || !schedule.threadId || (await requester.may("cron.read", { threadId: schedule.threadId })))
        found.push(json);
    }
    return found;
  }

  /** Changes a cron as it is now, again if it fires meanwhile. */
  async function change(
    requester: Requester,
    id: string,
    act: (schedule: StoredSchedule, cron: Cron) => Promise<Response>,
  ): Promise<Response> {
    for await (const [schedule, cron] of cronsIn()) {
      if (schedule.id !== id) continue;
      await requester.require("cron.write", { threadId: schedule.threadId || undefined });
      return act(schedule, cron).catch((error: unknown) =>
        error instanceof ScheduleChangedError ? change(requester, id, act) : Promise.reject(error),
      );
    }
    await requester.require("cron.write");
    throw new HttpError(404, "cron_not_found", `There is no cron ${quote(id)}.`);
  }

  route("POST /runs/crons", "cron.write", (call) => add(call, ""));
  route("POST /threads/:thread/runs/crons", "cron.write", (call) => add(call, call.req.param("thread")));

  route("POST /runs/crons/search", "asks", async ({ req, requester }) => {
    const query = await readBody(req.raw, search, settings);
    const { offset, limit, select } = query;
    const [by, direction] = [query.sort_by ?? "created_at", query.sort_order === "asc" ? 1 : -1];
    const found = (await matching(requester, query)).sort(
      (a, b) => direction * `${a[by] ?? "~"} ${a.cron_id}`.localeCompare(`${b[by] ?? "~"} ${b.cron_id}`, "en"),
    );
    const time = select?.includes("now") && { now: isoOf(now()) };
    return Response.json(found.slice(offset, offset + limit).map((json) => selected({ ...json, ...time }, select)));
  });

  route("POST /runs/crons/count", "asks", async ({ req, requester }) =>
    Response.json((await matching(requester, await readBody(req.raw, filter, settings))).length),
  );

  route("PATCH /runs/crons/:cron", "asks", async ({ req, requester }) => {
    const given = await readBody(req.raw, patch, settings);
    return change(requester, req.param("cron"), async (from, before) => {
      const cron = amended(before, given, requester.user);
      requireTiming(cron);
      if (cron.body !== before.body) await requireRunnable(requester, from.threadId, cron);
      // A firing that is due stays so, unless the times have changed.
      const isSameTime = (["schedule", "timezone", "endTime", "enabled"] as const).every(
        (key) => cron[key] === before[key],
      );
      const to = scheduleOf(from.id, from.threadId, isSameTime ? from.due : nextTime(cron), cron);
      await engine.schedules.store({ from, to });
      const isMinimal = req.header("prefer")?.includes("return=minimal");
      const shows = !isMinimal && (await requester.may("cron.read", { threadId: from.threadId || undefined }));
      return Response.json(shows ? cronJson(to, cron) : { cron_id: from.id });
    });
  });

  route("DELETE /runs/crons/:cron", "asks", ({ req, requester }) =>
    change(requester, req.param("cron"), (from) =>
      engine.schedules.store({ from }).then(() => new Response(null, { status: 204 })),
    ),
  );
}
