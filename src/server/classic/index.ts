import { isCommand } from "@langchain/langgraph/web";
import type { Hono } from "hono";
import { MemoryBackend } from "../../backend/memory.js";
import { uniqueId } from "../../base/clock.js";
import { CheckpointError, quote } from "../../base/errors.js";
import { type Engine, type RunEvent, runEvents, type RunInfo } from "../../engine/index.js";
import { engineOn, requireThread, type ServerContext } from "../context.js";
import { badRequest, HttpError } from "../http/errors.js";
import { jsonResponse } from "../http/json.js";
import { eventStream } from "../http/sse.js";
import { assistantOf, createRun, listRuns } from "../runs.js";
import { noteDeparture } from "./departures.js";
import { type Event, framesOf, lastFrameId } from "./frames.js";
import {
  type ClassicRequest,
  readCancelAction,
  readJoinQuery,
  readListQuery,
  readRunRequest,
  type StreamMode,
} from "./request.js";
import { resultResponse } from "./result.js";

const RUNS = "/threads/:thread_id/runs";
const RUN = `${RUNS}/:run_id` as const;

/** The modes that a run was started with. A run of protocol v2 has none, and gets those that a chat needs. */
function modesOf({ extra }: RunInfo): StreamMode[] {
  return (extra?.modes as StreamMode[] | undefined) ?? ["values", "messages-tuple"];
}

/** To clients, `interrupted` means cancelled. A run that ends at an interrupt is a `success`. */
function statusOf({ phase, outcome }: RunInfo): string {
  if (phase !== "ended") return phase === "queued" ? "pending" : "running";
  return outcome === "failed" ? "error" : outcome === "cancelled" ? "interrupted" : "success";
}

async function runJson(engine: Engine, run: RunInfo, input: unknown): Promise<Record<string, unknown>> {
  return {
    run_id: run.id,
    thread_id: run.threadId,
    assistant_id: await assistantOf(engine, run),
    created_at: new Date(run.createdAt),
    updated_at: new Date(run.updatedAt),
    status: statusOf(run),
    metadata: run.metadata ?? {},
    kwargs: { input, stream_mode: modesOf(run), subgraphs: run.extra?.subgraphs === true },
    multitask_strategy: run.strategy,
  };
}

/** Clients put their `apiUrl`, which ends in the base path, in front of this. */
function pathOf({ threadId, id }: RunInfo): string {
  return `/threads/${encodeURIComponent(threadId)}/runs/${encodeURIComponent(id)}`;
}

type Reader = Pick<ClassicRequest, "modes" | "cancelOnDisconnect"> & { readonly after?: string | undefined };

function eventsOf(
  engine: Engine,
  run: RunInfo,
  reader: Reader,
  signal: AbortSignal,
  forResult: boolean,
): AsyncIterable<RunEvent> {
  const cancel = (): void =>
    engine.host.serving?.keepAlive(engine.cancel(run.threadId, ({ id }) => id === run.id, "close"));
  signal.addEventListener("abort", reader.cancelOnDisconnect ? cancel : () => noteDeparture(run.id));
  return runEvents(engine, run, { signal }, forResult);
}

/** A stateless run's stream cannot be rejoined. */
async function* withoutIds(events: AsyncIterable<RunEvent>): AsyncGenerator<Event> {
  for await (const { id: _, ...event } of events) yield event;
}

/** The run routes of LangGraph's classic protocol. */
export function classicRoutes(app: Hono, server: ServerContext): void {
  const { engine, settings } = server;
  const { onError } = settings;

  const create = async (raw: Request, threadId: string): Promise<[RunInfo, ClassicRequest]> => {
    const request = await readRunRequest(raw, server, "thread");
    if (!request.createThread) await requireThread(server, threadId);
    return [await createRun(engine, threadId, request.spec), request];
  };

  const requireRun = async ({ thread_id, run_id }: { thread_id: string; run_id: string }): Promise<RunInfo> => {
    const run = (await listRuns(engine, thread_id)).find(({ id }) => id === run_id);
    if (run) return run;
    await requireThread(server, thread_id);
    throw new HttpError(404, "run_not_found", `There is no run ${quote(run_id)} in this thread.`);
  };

  /** `useStream` shows the input of the runs that wait in the queue. */
  const describe = async (run: RunInfo): Promise<Record<string, unknown>> => {
    const input = run.phase === "queued" ? (await engine.requestOf(run))?.input : undefined;
    return runJson(engine, run, isCommand(input) ? undefined : (input ?? undefined));
  };

  const stream = (request: Request, run: RunInfo, reader: Reader): Response => {
    const subgraphs = run.extra?.subgraphs === true;
    const options = { ...reader, runId: run.id, subgraphs, protocol: run.stream?.version === "v3" };
    const headers = { "Content-Location": pathOf(run), Location: `${pathOf(run)}/stream` };
    return eventStream(request, (signal) => framesOf(eventsOf(engine, run, reader, signal, false), options), {
      headers,
      onError,
    });
  };

  const wait = (request: Request, run: RunInfo, reader: Reader): Response =>
    resultResponse(request, (signal) => eventsOf(engine, run, reader, signal, true), {
      headers: { "Content-Location": pathOf(run) },
      onError,
    });

  app.post(RUNS, async ({ req }) => {
    const [run, { spec }] = await create(req.raw, req.param("thread_id"));
    return jsonResponse(await runJson(engine, run, spec.input), { "Content-Location": pathOf(run) });
  });
  app.post(`${RUNS}/stream`, async ({ req }) => stream(req.raw, ...(await create(req.raw, req.param("thread_id")))));
  app.post(`${RUNS}/wait`, async ({ req }) => wait(req.raw, ...(await create(req.raw, req.param("thread_id")))));

  app.get(RUNS, async ({ req }) => {
    const { limit, offset, status, select } = readListQuery(req);
    const threadId = req.param("thread_id");
    await requireThread(server, threadId);
    const found = (await listRuns(engine, threadId)).filter((run) => status === undefined || statusOf(run) === status);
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
    const rollsBack = readCancelAction(req) === "rollback";
    const [cancelled] = await engine.cancel(thread_id, ({ id }) => id === run_id, rollsBack ? "rollback" : "close");
    const { cancel, outcome } = cancelled ?? (await requireRun(req.param()));
    // Stop may be pressed just as a run ends, so only a rollback, which then has no effect, is refused.
    if (rollsBack && !(cancel === "rollback" && outcome !== "cancelled"))
      throw new CheckpointError("conflict", "The run has ended, so it cannot be rolled back.", { threadId: thread_id });
    return new Response(null, { status: 204 });
  });

  // A stateless run has a store of its own in memory, so neither a disconnect nor a crash can leave anything behind.
  app.post("/runs/:reply{(?:stream|wait)}", async ({ req }) => {
    const request = await readRunRequest(req.raw, server, "stateless");
    const { spec } = request;
    if (spec.command?.resume !== undefined) throw badRequest("A stateless run has no interrupt for command.resume.");
    if (spec.input === undefined && !spec.command) throw badRequest("A stateless run needs an input.");
    const scratch = engineOn(server.core.twin(new MemoryBackend()), server.graphs, settings);
    const run = await createRun(scratch, uniqueId(), spec);
    const options = { headers: { "Content-Location": `/runs/${run.id}` }, onError };
    const waits = req.param("reply") === "wait";
    const events = (signal: AbortSignal): AsyncIterable<Event> =>
      withoutIds(eventsOf(scratch, run, request, signal, waits));
    if (waits) return resultResponse(req.raw, events, options);
    return eventStream(req.raw, (signal) => framesOf(events(signal), { ...request, runId: run.id }), options);
  });
}
