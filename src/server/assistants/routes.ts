import { uuidv7 } from "uuidv7";
import { z } from "zod/v4";
import { quote } from "../../base/errors.js";
import type { ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { badRequest, HttpError } from "../http/errors.js";
import { present, runFields, safeRun } from "../http/guard.js";
import { selected } from "../http/json.js";
import { count, fields, flag, MAX_PAGE, pathId } from "../http/schema.js";
import type { AddRoute } from "../router.js";
import { assistantOfGraph, MAX_ID_LENGTH, noAssistant, requireAssistant, requireGraph } from "./lookup.js";
import type { Assistant, AssistantSettings } from "./store.js";

const SORTABLE = ["assistant_id", "graph_id", "name", "created_at", "updated_at"] as const;

const page = { limit: count(1, MAX_PAGE, 10), offset: count(0, Number.MAX_SAFE_INTEGER, 0) };
const filter = z.strictObject({
  graph_id: z.string().nullish(),
  name: z.string().nullish(),
  metadata: fields.nullish(),
});
const search = filter.extend({
  ...page,
  sort_by: z.enum(SORTABLE).nullish(),
  sort_order: z.enum(["asc", "desc"]).nullish(),
  select: z.array(z.enum([...SORTABLE, "description", "config", "context", "metadata", "version"])).nullish(),
});
const patch = filter.extend({
  description: z.string().nullish(),
  config: runFields.config,
  context: runFields.context,
});
const create = patch.extend({
  graph_id: z.string(),
  assistant_id: pathId.max(MAX_ID_LENGTH).nullish(),
  if_exists: z.enum(["raise", "do_nothing"]).nullish(),
});
const versions = z.strictObject({ ...page, metadata: fields.nullish() });
const latest = z.strictObject({ version: z.int().min(1) });
const deletion = z.strictObject({ delete_threads: flag });

async function* matching(server: ServerContext, query: z.infer<typeof filter>): AsyncGenerator<Assistant> {
  const hasMetadata = server.core.values.matcher(query.metadata ?? {});
  const matches = ({ graph_id, name, metadata }: Assistant): boolean =>
    graph_id === (query.graph_id ?? graph_id) &&
    name.toLowerCase().includes(query.name?.toLowerCase() ?? "") &&
    hasMetadata(metadata);
  yield* [...server.graphs.keys()].map(assistantOfGraph).filter(matches);
  for await (const assistant of server.assistants.list()) if (matches(assistant)) yield assistant;
}

/** Without an order, the graphs come first, since some clients take the first assistant of a graph for the graph itself. */
async function searchAssistants(server: ServerContext, query: z.infer<typeof search>): Promise<[Assistant[], number]> {
  const { sort_by, offset, limit } = query;
  const by = sort_by ?? "created_at";
  const direction = query.sort_order === "asc" ? 1 : -1;
  const rankOf = ({ assistant_id }: Assistant): number => Number(!sort_by && !server.graphs.has(assistant_id));
  const best = (list: Assistant[]): Assistant[] =>
    list.sort((a, b) => rankOf(a) - rankOf(b) || direction * a[by].localeCompare(b[by], "en")).slice(0, offset + limit);
  let found: Assistant[] = [];
  let total = 0;
  for await (const assistant of matching(server, query)) {
    total++;
    if (found.push(assistant) > 2 * (offset + limit)) found = best(found);
  }
  return [best(found).slice(offset), total];
}

export function assistantRoutes(route: AddRoute, server: ServerContext): void {
  const { assistants, graphs, saver, settings } = server;

  /** Throws if no run could use these settings. */
  const checked = (given: AssistantSettings): AssistantSettings => {
    requireGraph(server, given.graph_id);
    safeRun(given, server);
    return given;
  };
  const requireStored = async (id: string): Promise<string> => {
    if (!graphs.has(id)) return (await requireAssistant(server, id)).assistant_id;
    throw badRequest(`The assistant ${quote(id)} is a graph, which only a deploy changes. Create an assistant for it.`);
  };

  route("POST /assistants/search", "assistant.read", async ({ req }) => {
    const query = await readBody(req.raw, search, settings);
    const [found, total] = await searchAssistants(server, query);
    const end = query.offset + query.limit;
    const headers = { "X-Pagination-Total": String(total), ...(end < total && { "X-Pagination-Next": String(end) }) };
    return Response.json(
      found.map((assistant) => selected(assistant, query.select)),
      { headers },
    );
  });

  route("POST /assistants/count", "assistant.read", async ({ req }) => {
    let total = 0;
    for await (const _ of matching(server, await readBody(req.raw, filter, settings))) total++;
    return Response.json(total);
  });

  route("GET /assistants/:assistant", "assistant.read", async ({ req }) =>
    Response.json(await requireAssistant(server, req.param("assistant"))),
  );

  route("POST /assistants", "assistant.write", async ({ req, requester }) => {
    const { assistant_id, if_exists, ...given } = await readBody(req.raw, create, settings);
    const id = assistant_id || uuidv7();
    const defaults = { name: "Untitled", description: null, config: {}, context: {}, metadata: {} };
    const wanted = checked({ ...defaults, ...present(given), graph_id: given.graph_id });
    const { assistant, isNew } = graphs.has(id)
      ? { assistant: assistantOfGraph(id), isNew: false }
      : await assistants.create(id, wanted);
    if (isNew) return Response.json(assistant);
    if (if_exists !== "do_nothing")
      throw new HttpError(409, "assistant_exists", `The assistant ${quote(id)} exists already.`);
    await requester.require("assistant.read");
    return Response.json(assistant);
  });

  route("PATCH /assistants/:assistant", "assistant.write", async ({ req }) => {
    const given = present(await readBody(req.raw, patch, settings));
    const id = await requireStored(req.param("assistant"));
    const assistant = await assistants.update(id, (current) =>
      checked({ ...current, ...given, metadata: { ...current.metadata, ...given.metadata } }),
    );
    if (!assistant) throw noAssistant(id);
    return Response.json(assistant);
  });

  route("DELETE /assistants/:assistant", "assistant.write", async ({ req, requester }) => {
    const { delete_threads } = readQuery(req, deletion);
    const id = await requireStored(req.param("assistant"));
    const threadIds: string[] = [];
    if (delete_threads)
      for await (const { threadId } of saver.listThreads({ filter: { assistant_id: id } })) threadIds.push(threadId);
    for (const threadId of threadIds) await requester.require("thread.delete", { threadId });
    for (const threadId of threadIds) await server.engine.deleteThread(threadId);
    await assistants.delete(id);
    return new Response(null, { status: 204 });
  });

  route("POST /assistants/:assistant/versions", "assistant.read", async ({ req }) => {
    const { metadata, offset, limit } = await readBody(req.raw, versions, settings);
    const assistant = await requireAssistant(server, req.param("assistant"));
    const matches = server.core.values.matcher(metadata ?? {});
    const found: Assistant[] = [];
    let seen = 0;
    for await (const version of graphs.has(assistant.assistant_id)
      ? [assistant]
      : assistants.versions(assistant.assistant_id)) {
      if (matches(version.metadata) && ++seen > offset && found.push(version) === limit) break;
    }
    return Response.json(found);
  });

  route("POST /assistants/:assistant/latest", "assistant.write", async ({ req }) => {
    const { version } = await readBody(req.raw, latest, settings);
    const assistant = await assistants.setVersion(await requireStored(req.param("assistant")), version);
    if (!assistant) throw new HttpError(404, "version_not_found", `The assistant has no version ${version}.`);
    return Response.json(assistant);
  });
}
