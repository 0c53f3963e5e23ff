import { z } from "zod/v4";
import { CheckpointError } from "../../base/errors.js";
import type { RunInfo } from "../../engine/index.js";
import { requireThread, type ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { badRequest } from "../http/errors.js";
import { flag, MAX_PAGE } from "../http/schema.js";
import type { AddRoute } from "../router.js";
import { listRuns, noRun, requireRun } from "../runs.js";
import { cancelRun, cancelRuns } from "../schedules/delayed.js";
import { noteCancel } from "./departures.js";
import { statusOf } from "./run-json.js";

/** A cancel is always answered once it is done, whatever `wait` says. */
const cancelQuery = z.strictObject({
  wait: flag,
  action: z
    .enum(["interrupt", "rollback"])
    .default("interrupt")
    .transform((action) => (action === "rollback" ? action : "close")),
});
const manyBody = z.strictObject({
  thread_id: z.string().min(1).nullish(),
  run_ids: z.array(z.string()).max(MAX_PAGE).nullish(),
  status: z.enum(["pending", "running", "all"]).nullish(),
});

const done = (): Response => new Response(null, { status: 204 });

/** The routes that cancel or delete runs. */
export function cancelRoutes(route: AddRoute, server: ServerContext): void {
  const { engine } = server;

  route("POST /threads/:thread/runs/:run/cancel", "run.cancel", async ({ req }) => {
    const { thread: threadId, run: runId } = req.param();
    const { action } = readQuery(req, cancelQuery);
    noteCancel(runId);
    const cancelled = await cancelRun(engine, threadId, runId, action);
    const { cancel, outcome } = cancelled ?? (await requireRun(server, threadId, runId));
    // Stop may be pressed just as a run ends, so only a rollback, which then has no effect, is refused.
    if (action === "rollback" && !(cancel === "rollback" && outcome !== "cancelled"))
      throw new CheckpointError("conflict", "The run has ended, so it cannot be rolled back.", { threadId });
    return done();
  });

  route("POST /runs/cancel", "asks", async ({ req, requester }) => {
    const { action } = readQuery(req, cancelQuery);
    const { thread_id, run_ids, status } = await readBody(req.raw, manyBody, server.settings);
    if (run_ids ? !thread_id : !status) throw badRequest("Give a status, or a thread_id with run_ids.");
    await requester.require("run.cancel", { threadId: thread_id ?? undefined });
    const threadIds = thread_id ? [(await requireThread(server, thread_id)).threadId] : [];
    if (!thread_id) for await (const threadId of engine.busyThreads()) threadIds.push(threadId);
    for (const threadId of thread_id ? [] : threadIds) await requester.require("run.cancel", { threadId });
    const known = run_ids && thread_id ? await listRuns(engine, thread_id) : [];
    const unknown = run_ids?.find((runId) => !known.some(({ id }) => id === runId));
    if (unknown !== undefined) throw noRun(unknown);
    const picks = (run: Pick<RunInfo, "id" | "phase">): boolean =>
      (run_ids?.includes(run.id) ?? true) && [statusOf(run), "all"].includes(status ?? "all");
    await Promise.all(threadIds.map((threadId) => cancelRuns(engine, threadId, picks, action)));
    return done();
  });

  route("DELETE /threads/:thread/runs/:run", "thread.delete", async ({ req, requester }) => {
    const { thread: threadId, run: runId } = req.param();
    const run = await requireRun(server, threadId, runId);
    if (run.phase !== "ended") {
      await requester.require("run.cancel", { threadId });
      await cancelRun(engine, threadId, runId, "close");
    }
    await engine.deleteRun(run.delayed ? await requireRun(server, threadId, runId) : run);
    return done();
  });
}
