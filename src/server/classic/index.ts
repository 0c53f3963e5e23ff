import type { Hono } from "hono";
import { uniqueId } from "../../base/clock.js";
import { CheckpointError, quote } from "../../base/errors.js";
import { requireThread, type ServerContext } from "../context.js";
import { HttpError } from "../http/errors.js";
import { jsonResponse } from "../http/json.js";
import { eventStream } from "../http/sse.js";
import type { RunEvent, RunRecord, RunSpec } from "../runs/manager.js";
import { framesOf, lastFrameId } from "./frames.js";
import {
  type RunRequest,
  readCancelAction,
  readJoinQuery,
  readListQuery,
  readRunRequest,
  type StreamMode,
} from "./request.js";
import { resultResponse } from "./result.js";
import { statelessRun } from "./stateless.js";

const RUNS = "/threads/:thread_id/runs";
const RUN = `${RUNS}/:run_id` as const;

/** The modes that a run was started with. A run of protocol v2 has none, and gets those that a chat needs. */
function modesOf({ extra }: RunRecord): StreamMode[] {
  return (extra.modes as StreamMode[] | undefined) ?? ["values", "messages-tuple"];
}

function runJson(run: RunRecord, spec: RunSpec | undefined): Record<string, unknown> {
  return {
    run_id: run.runId,
    thread_id: run.threadId,
    assistant_id: run.assistantId,
    created_at: run.createdAt,
    updated_at: run.updatedAt,
    status: run.status,
    metadata: run.metadata,
    kwargs: { input: spec?.input, stream_mode: modesOf(run), subgraphs: run.extra.subgraphs === true },
    multitask_strategy: run.strategy,
  };
}

/** Clients put their `apiUrl`, which ends in the base path, in front of this. */
function pathOf({ threadId, runId }: RunRecord): string {
  return `/threads/${encodeURIComponent(threadId)}/runs/${encodeURIComponent(runId)}`;
}

/** The run routes of LangGraph's classic protocol. */
export function classicRoutes(app: Hono, server: ServerContext): void {
  const { runs, settings } = server;
  const { onError } = settings;

  const create = async (raw: Request, threadId: string): Promise<[RunRecord, RunRequest]> => {
    const request = await readRunRequest(raw, server, "thread");
    if (!request.createThread) await requireThread(server, threadId);
    return [await runs.create(threadId, request.spec), request];
  };

  const missing = async (threadId: string, runId: string): Promise<never> => {
    await requireThread(server, threadId);
    throw new HttpError(404, "run_not_found", `There is no run ${quote(runId)} in this thread.`);
  };

  const requireRun = async ({ thread_id, run_id }: { thread_id: string; run_id: string }): Promise<RunRecord> =>
    (await runs.get(thread_id, run_id)) ?? missing(thread_id, run_id);

  /** `useStream` shows the input of the runs that wait in the queue. */
  const describe = async (run: RunRecord): Promise<Record<string, unknown>> =>
    runJson(run, run.status === "pending" ? await runs.queuedSpec(run.threadId, run.runId) : undefined);

  const events = (run: RunRecord, signal: AbortSignal, cancels: boolean): AsyncIterable<RunEvent> => {
    const cancel = (): void => {
      const cancelled = runs.cancel(run.threadId, run.runId, "interrupt").catch(onError);
      settings.waitUntil?.(cancelled);
    };
    if (cancels) signal.addEventListener("abort", cancel);
    return runs.join(run, { signal });
  };

  type Reader = Pick<RunRequest, "modes" | "cancelOnDisconnect"> & { readonly after?: string | undefined };

  const stream = (request: Request, run: RunRecord, { modes, cancelOnDisconnect, after }: Reader): Response => {
    const options = {
      runId: run.runId,
      modes,
      subgraphs: run.extra.subgraphs === true,
      after,
      protocol: run.stream.version === "v3",
    };
    const headers = { "Content-Location": pathOf(run), Location: `${pathOf(run)}/stream` };
    return eventStream(request, (signal) => framesOf(events(run, signal, cancelOnDisconnect), options), {
      headers,
      onError,
    });
  };

  const wait = (request: Request, run: RunRecord, { cancelOnDisconnect }: Reader): Response =>
    resultResponse(request, (signal) => events(run, signal, cancelOnDisconnect), {
      headers: { "Content-Location": pathOf(run) },
      onError,
    });

  app.post(RUNS, async ({ req }) => {
    const [run, { spec }] = await create(req.raw, req.param("thread_id"));
    return jsonResponse(runJson(run, spec), { "Content-Location": pathOf(run) });
  });
  app.post(`${RUNS}/stream`, async ({ req }) => stream(req.raw, ...(await create(req.raw, req.param("thread_id")))));
  app.post(`${RUNS}/wait`, async ({ req }) => wait(req.raw, ...(await create(req.raw, req.param("thread_id")))));

  app.get(RUNS, async ({ req }) => {
    const { limit, offset, status, select } = readListQuery(req);
    const threadId = req.param("thread_id");
    await requireThread(server, threadId);
    const found = (await runs.list(threadId)).filter((run) => status === undefined || run.status === status);
    const page = await Promise.all(found.slice(offset, offset + limit).map(describe));
    return jsonResponse(page.map((run) => Object.fromEntries(select.map((field) => [field, run[field]]))));
  });

  app.get(RUN, async ({ req }) => jsonResponse(await describe(await requireRun(req.param()))));

  app.get(`${RUN}/stream`, async ({ req }) => {
    const { modes, cancelOnDisconnect } = readJoinQuery(req);
    const after = lastFrameId(req.raw);
    const run = await requireRun(req.param());
    return stream(req.raw, run, { modes: modes.length > 0 ? modes : modesOf(run), cancelOnDisconnect, after });
  });

  app.get(`${RUN}/join`, async ({ req }) => {
    const reader = readJoinQuery(req);
    return wait(req.raw, await requireRun(req.param()), reader);
  });

  app.post(`${RUN}/cancel`, async ({ req }) => {
    const { thread_id, run_id } = req.param();
    const action = readCancelAction(req);
    const status = await runs.cancel(thread_id, run_id, action);
    if (!status) await missing(thread_id, run_id);
    // Stop may be pressed just as a run ends, so only a rollback, which then has no effect, is refused.
    if (action === "rollback" && status !== "pending" && status !== "running")
      throw new CheckpointError("conflict", "The run has ended, so it cannot be rolled back.", { threadId: thread_id });
    return new Response(null, { status: 204 });
  });

  app.post("/runs/:reply{(?:stream|wait)}", async ({ req }) => {
    const request = await readRunRequest(req.raw, server, "stateless");
    const runId = uniqueId();
    const options = { headers: { "Content-Location": `/runs/${runId}` }, onError };
    const run = await statelessRun(server, runId, request);
    if (req.param("reply") === "wait") return resultResponse(req.raw, run, options);
    return eventStream(req.raw, (signal) => framesOf(run(signal), { ...request, runId }), options);
  });
}
