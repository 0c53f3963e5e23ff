import { isCommand } from "@langchain/langgraph/web";
import type { RunInfo } from "../../engine/index.js";
import { requireThread, type ServerContext } from "../context.js";
import { eventStream, type EventStreamOptions } from "../http/sse.js";
import type { AddRoute, RouteCall } from "../router.js";
import { createRun, listRuns, requireRun } from "../runs.js";
import { cancelRoutes } from "./cancel.js";
import { frameIdOf, framesOf } from "./frames.js";
import { eventsFor, frameOptionsOf, type Reader } from "./reading.js";
import { type ClassicRequest, readJoinQuery, readListQuery, readRunRequest } from "./request.js";
import { resultResponse } from "./result.js";
import { modesOf, pathOf, runJson, statusOf } from "./run-json.js";
import { threadStreamRoute } from "./thread-stream.js";
import { threadlessRoutes } from "./threadless.js";

const RUNS = "/threads/:thread/runs";
const RUN = `${RUNS}/:run` as const;

/** The run routes of LangGraph's classic protocol. */
export function classicRoutes(route: AddRoute, server: ServerContext): void {
  const { engine, settings } = server;
  for (const add of [cancelRoutes, threadlessRoutes, threadStreamRoute]) add(route, server);

  const create = async (
    { req, requester }: RouteCall<typeof RUNS>,
    reader?: "new",
  ): Promise<[RunInfo, ClassicRequest]> => {
    const request = await readRunRequest(req.raw, server, "thread");
    const threadId = req.param("thread");
    // `useStream` asks for this by default, so a user who may not cancel is not refused.
    const cancelOnDisconnect = request.cancelOnDisconnect && (await requester.may("run.cancel", { threadId }));
    return [
      await createRun(server, requester, threadId, { ...request.spec, reader }),
      { ...request, cancelOnDisconnect },
    ];
  };

  const runIn = ({ req }: RouteCall<typeof RUN>): Promise<RunInfo> =>
    requireRun(server, req.param("thread"), req.param("run"));

  /** A reader that asks to cancel the run when it leaves needs that action too. */
  const readJoin = async ({ req, requester }: RouteCall<typeof RUN>): Promise<Reader> => {
    const reader = readJoinQuery(req);
    if (reader.cancelOnDisconnect) await requester.require("run.cancel", { threadId: req.param("thread") });
    return reader;
  };

  /** `useStream` shows the input of the runs that wait in the queue. */
  const describe = async (run: RunInfo): Promise<Record<string, unknown>> => {
    const input = run.phase === "queued" ? (run.delayed ?? (await engine.requestOf(run)))?.input : undefined;
    return runJson(engine, run, isCommand(input) ? undefined : server.privateFields.omit(input ?? undefined));
  };

  const optionsOf = ({ audience }: RouteCall<never>, run: RunInfo, headers = {}): EventStreamOptions => ({
    headers: { "Content-Location": pathOf(run), ...headers },
    onError: settings.onError,
    json: audience.sender().json,
  });

  const stream = (call: RouteCall<never>, run: RunInfo, reader: Reader): Response =>
    eventStream(
      call.req.raw,
      (signal) =>
        framesOf(
          eventsFor(engine, call.audience, run, { ...reader, signal, forResult: false }),
          frameOptionsOf(run, reader),
        ),
      optionsOf(call, run, { Location: `${pathOf(run)}/stream` }),
    );

  const wait = (call: RouteCall<never>, run: RunInfo, reader: Reader): Response =>
    resultResponse(
      call.req.raw,
      (signal) => eventsFor(engine, call.audience, run, { ...reader, signal, forResult: true }),
      optionsOf(call, run),
    );

  route(`POST ${RUNS}`, "asks", async (call) => {
    const [run, { spec }] = await create(call, "new");
    return call.audience.response(await runJson(engine, run, spec.input), { "Content-Location": pathOf(run) });
  });
  route(`POST ${RUNS}/stream`, "asks", async (call) => stream(call, ...(await create(call))));
  route(`POST ${RUNS}/wait`, "asks", async (call) => wait(call, ...(await create(call))));

  route(`GET ${RUNS}`, "thread.read", async ({ req, audience }) => {
    const { limit, offset, status, select } = readListQuery(req);
    const threadId = req.param("thread");
    await requireThread(server, threadId);
    const found = (await listRuns(engine, threadId)).filter((run) => status === undefined || statusOf(run) === status);
    const page = await Promise.all(found.slice(offset, offset + limit).map(describe));
    return audience.response(page.map((run) => Object.fromEntries(select.map((field) => [field, run[field]]))));
  });

  route(`GET ${RUN}`, "thread.read", async (call) => call.audience.response(await describe(await runIn(call))));

  route(`GET ${RUN}/stream`, "thread.read", async (call) => {
    const { modes, cancelOnDisconnect } = await readJoin(call);
    const after = frameIdOf(call.req.header("Last-Event-ID"));
    const run = await runIn(call);
    return stream(call, run, { modes: modes.length > 0 ? modes : modesOf(run), cancelOnDisconnect, after });
  });

  route(`GET ${RUN}/join`, "thread.read", async (call) => {
    const reader = await readJoin(call);
    return wait(call, await runIn(call), reader);
  });
}
