import { isCommand } from "@langchain/langgraph/web";
import { MemoryBackend } from "../../backend/memory.js";
import { uniqueId } from "../../base/clock.js";
import { CheckpointError, quote } from "../../base/errors.js";
import { type Engine, type RunEvent, runEvents, type RunInfo } from "../../engine/index.js";
import { engineOn, requireThread, type ServerContext } from "../context.js";
import { badRequest, HttpError } from "../http/errors.js";
import { jsonResponse } from "../http/json.js";
import { eventStream } from "../http/sse.js";
import type { AddRoute, RouteCall } from "../router.js";
import { authorizeRun } from "../run-access.js";
import { assistantOf, createRun, listRuns, submitRun } from "../runs.js";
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

const RUNS = "/threads/:thread/runs";
const RUN = `${RUNS}/:run` as const;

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
export function classicRoutes(route: AddRoute, server: ServerContext): void {
  const { engine, settings } = server;
  const { onError } = settings;

  const create = async ({ req, requester }: RouteCall<typeof RUNS>): Promise<[RunInfo, ClassicRequest]> => {
    const request = await readRunRequest(req.raw, server, "thread");
    return [await createRun(engine, requester, req.param("thread"), request.spec), request];
  };

  const requireRun = async ({ thread, run: runId }: { thread: string; run: string }): Promise<RunInfo> => {
    const run = (await listRuns(engine, thread)).find(({ id }) => id === runId);
    if (run) return run;
    await requireThread(server, thread);
    throw new HttpError(404, "run_not_found", `There is no run ${quote(runId)} in this thread.`);
  };

  /** A reader that asks to cancel the run when it leaves needs that action too. */
  const readJoin = async ({ req, requester }: RouteCall<typeof RUN>): Promise<Reader> => {
    const reader = readJoinQuery(req);
    if (reader.cancelOnDisconnect) await requester.require("run.cancel", { threadId: req.param("thread") });
    return reader;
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

  route(`POST ${RUNS}`, "asks", async (call) => {
    const [run, { spec }] = await create(call);
    return jsonResponse(await runJson(engine, run, spec.input), { "Content-Location": pathOf(run) });
  });
  route(`POST ${RUNS}/stream`, "asks", async (call) => stream(call.req.raw, ...(await create(call))));
  route(`POST ${RUNS}/wait`, "asks", async (call) => wait(call.req.raw, ...(await create(call))));

  route(`GET ${RUNS}`, "thread.read", async ({ req }) => {
    const { limit, offset, status, select } = readListQuery(req);
    const threadId = req.param("thread");
    await requireThread(server, threadId);
    const found = (await listRuns(engine, threadId)).filter((run) => status === undefined || statusOf(run) === status);
    const page = await Promise.all(found.slice(offset, offset + limit).map(describe));
    return jsonResponse(page.map((run) => Object.fromEntries(select.map((field) => [field, run[field]]))));
  });

  route(`GET ${RUN}`, "thread.read", async ({ req }) => jsonResponse(await describe(await requireRun(req.param()))));

  route(`GET ${RUN}/stream`, "thread.read", async (call) => {
    const { req } = call;
    const { modes, cancelOnDisconnect } = await readJoin(call);
    const after = lastFrameId(req.raw);
    const run = await requireRun(req.param());
    return stream(req.raw, run, { modes: modes.length > 0 ? modes : modesOf(run), cancelOnDisconnect, after });
  });

  route(`GET ${RUN}/join`, "thread.read", async (call) => {
    const reader = await readJoin(call);
    return wait(call.req.raw, await requireRun(call.req.param()), reader);
  });

  route(`POST ${RUN}/cancel`, "run.cancel", async ({ req }) => {
    const { thread: threadId, run: runId } = req.param();
    const rollsBack = readCancelAction(req) === "rollback";
    const [cancelled] = await engine.cancel(threadId, ({ id }) => id === runId, rollsBack ? "rollback" : "close");
    const { cancel, outcome } = cancelled ?? (await requireRun(req.param()));
    // Stop may be pressed just as a run ends, so only a rollback, which then has no effect, is refused.
    if (rollsBack && !(cancel === "rollback" && outcome !== "cancelled"))
      throw new CheckpointError("conflict", "The run has ended, so it cannot be rolled back.", { threadId });
    return new Response(null, { status: 204 });
  });

  // A stateless run has a store of its own in memory, so neither a disconnect nor a crash can leave anything behind.
  route("POST /runs/:reply{(?:stream|wait)}", "asks", async ({ req, requester }) => {
    const request = await readRunRequest(req.raw, server, "stateless");
    const { spec } = request;
    if (spec.command?.resume !== undefined) throw badRequest("A stateless run has no interrupt for command.resume.");
    if (spec.input === undefined && !spec.command) throw badRequest("A stateless run needs an input.");
    await authorizeRun(engine, requester, undefined, spec);
    await requester.admit(undefined, spec);
    const scratch = engineOn(server.core.twin(new MemoryBackend()), server.graphs, settings);
    const run = await submitRun(scratch, requester, uniqueId(), spec);
    const options = { headers: { "Content-Location": `/runs/${run.id}` }, onError };
    const waits = req.param("reply") === "wait";
    const events = (signal: AbortSignal): AsyncIterable<Event> =>
      withoutIds(eventsOf(scratch, run, request, signal, waits));
    if (waits) return resultResponse(req.raw, events, options);
    return eventStream(req.raw, (signal) => framesOf(events(signal), { ...request, runId: run.id }), options);
  });
}
