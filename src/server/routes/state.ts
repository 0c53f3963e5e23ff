import type { RunnableConfig } from "@langchain/core/runnables";
import type { StateSnapshot } from "@langchain/langgraph/web";
import { z } from "zod/v4";
import { retryIfStale } from "../../base/conflict.js";
import { hasCode, quote } from "../../base/errors.js";
import type { ThreadView } from "../../engine/index.js";
import { compiledOf } from "../../pregel/index.js";
import type { Audience } from "../audience/audience.js";
import { shownState } from "../audience/events.js";
import { cancelExpectedMs } from "../classic/departures.js";
import { requireThread, type ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { HttpError } from "../http/errors.js";
import { checkpointSchema, present } from "../http/guard.js";
import { pageResponse, selected } from "../http/json.js";
import { isRecord } from "../http/plain-data.js";
import { count, fields, flag, MAX_PAGE } from "../http/schema.js";
import { stateJson } from "../http/shapes.js";
import type { AddRoute, RouteCall } from "../router.js";
import { corrected, latestState } from "./thread-view.js";

type Call = RouteCall<"/threads/:thread">;
type Location = z.infer<typeof checkpointSchema> | null | undefined;

const FIELD = /^(values(\..+)?|next|tasks|checkpoint|metadata|created_at|parent_checkpoint|interrupts)$/s;
const id = z.string().min(1);
const select = z.array(z.string().regex(FIELD, "Not a field of a state")).nullish();
const read = z.strictObject({ subgraphs: flag, select });
const ifExists = z.object({ if_exists: flag });
const readIfExists = read.extend(ifExists.shape);
const readAt = read.extend({ checkpoint: checkpointSchema.nullish() });
const update = z.strictObject({
  values: z.unknown().optional(),
  checkpoint: checkpointSchema.nullish(),
  checkpoint_id: id.nullish(),
  as_node: id.nullish(),
});
const before = z.union([
  id,
  z.object({ checkpoint_id: id }).transform(({ checkpoint_id }) => checkpoint_id),
  z
    .object({ configurable: z.object({ checkpoint_id: id }) })
    .transform(({ configurable }) => configurable.checkpoint_id),
]);
const history = z.strictObject({
  limit: count(1, MAX_PAGE, 10),
  before: before.nullish(),
  metadata: fields.nullish(),
  checkpoint: checkpointSchema.nullish(),
  select,
});

function configAt(threadId: string, location: Location): RunnableConfig {
  return { configurable: { ...present(location ?? {}), thread_id: threadId } };
}

function noCheckpoint(checkpointId: string): HttpError {
  return new HttpError(404, "checkpoint_not_found", `The thread has no checkpoint ${quote(checkpointId)}.`);
}

/** A browser logs each 404 as an error, so a page that opens a new chat can ask for a 204 instead. */
function noContentIf(isAsked: boolean | undefined): (error: unknown) => Response {
  return (error) => {
    if (isAsked && hasCode(error, "thread_not_found")) return new Response(null, { status: 204 });
    throw error;
  };
}

function selectedState(audience: Audience, state: StateSnapshot, names: readonly string[] | null | undefined): object {
  const json = stateJson(shownState(audience, state));
  if (!names?.length) return json;
  const keys = names.flatMap((name) => /^values\.(.+)/s.exec(name)?.[1] ?? []);
  const part = keys.length > 0 && { values: isRecord(json.values) ? selected(json.values, keys) : {} };
  return { ...part, ...selected({ ...json, interrupts: json.tasks.flatMap(({ interrupts }) => interrupts) }, names) };
}

export function stateRoutes(route: AddRoute, server: ServerContext): void {
  const { engine, settings } = server;

  /** A client may cancel a run and read its thread without waiting. The read is then made again, with the kept reply. */
  async function readThread<T>(threadId: string, look: (view: ThreadView) => Promise<T>): Promise<T> {
    await requireThread(server, threadId);
    const read = (): Promise<[T, string | undefined]> =>
      retryIfStale(async () => {
        const view = await engine.view(threadId);
        return [await look(view), view.runId];
      });
    const [result, runId] = await read();
    if (runId === undefined) return result;
    const settle = (): Promise<boolean> => engine.settle(threadId, runId, cancelExpectedMs(runId));
    // A cancel that has arrived during the first wait may not be stored yet.
    const hasEnded = (await settle()) || (cancelExpectedMs(runId) > 0 && (await settle()));
    return hasEnded ? (await read())[0] : result;
  }

  const getState = (
    { req, audience }: Call,
    { checkpoint, subgraphs, select }: z.infer<typeof readAt>,
  ): Promise<Response> =>
    readThread(req.param("thread"), async (view) => {
      const { checkpoint_id, checkpoint_ns } = checkpoint ?? {};
      const { graph, threadId } = view.context;
      const respond = (state: StateSnapshot): Promise<Response> =>
        audience.response(selectedState(audience, state, select));
      if (!checkpoint_id && !checkpoint_ns) return respond(await latestState(view, subgraphs));
      const state = await compiledOf(graph).getState(configAt(threadId, checkpoint), { subgraphs });
      if (checkpoint_id && !state.createdAt) throw noCheckpoint(checkpoint_id);
      return respond(corrected(view, state));
    });

  async function* statesOf(
    view: ThreadView,
    audience: Audience,
    query: z.infer<typeof history>,
  ): AsyncGenerator<object> {
    const { graph, threadId } = view.context;
    const states = compiledOf(graph).getStateHistory(configAt(threadId, query.checkpoint), {
      limit: query.limit,
      before: query.before ? { configurable: { checkpoint_id: query.before } } : undefined,
      filter: query.metadata ?? undefined,
    });
    for await (const state of states) yield selectedState(audience, corrected(view, state), query.select);
  }

  const getHistory = ({ req, audience }: Call, query: z.infer<typeof history>): Promise<Response> =>
    readThread(req.param("thread"), (view) => pageResponse(statesOf(view, audience, query), audience.sender().json));

  route("GET /threads/:thread/state/:checkpoint?", "thread.read", (call) => {
    const checkpoint = { checkpoint_id: call.req.param("checkpoint") };
    const { if_exists, ...query } = readQuery(call.req, readIfExists, "select");
    return getState(call, { ...query, checkpoint }).catch(noContentIf(if_exists));
  });
  route("POST /threads/:thread/state/checkpoint", "thread.read", async (call) =>
    getState(call, await readBody(call.req.raw, readAt, settings)),
  );
  route("GET /threads/:thread/history", "thread.read", (call) =>
    getHistory(call, readQuery(call.req, history, "select")),
  );
  route("POST /threads/:thread/history", "thread.read", async (call) => {
    const { if_exists } = readQuery(call.req, ifExists);
    return getHistory(call, await readBody(call.req.raw, history, settings)).catch(noContentIf(if_exists));
  });

  route("POST /threads/:thread/state", "state.update", async ({ req, audience }) => {
    const { values, checkpoint, checkpoint_id, as_node } = await readBody(req.raw, update, settings);
    server.privateFields.refuse(values, "values");
    const { threadId } = await requireThread(server, req.param("thread"));
    const { context } = await engine.view(threadId);
    const from = checkpoint?.checkpoint_id ?? checkpoint_id;
    const config = configAt(threadId, { ...checkpoint, checkpoint_id: from });
    // LangGraph would start from an empty state, and make that the thread's latest.
    if (from && !(await server.saver.getTuple(config))) throw noCheckpoint(from);
    const { configurable } = await engine
      .updateState(context, config, values, as_node ?? undefined)
      .catch(audience.refuseUpdate);
    return Response.json({ checkpoint: selected(configurable ?? {}, Object.keys(checkpointSchema.shape)) });
  });
}
