import {
  getConfigTypeSchema,
  getInputTypeSchema,
  getOutputTypeSchema,
  getStateTypeSchema,
} from "@langchain/langgraph/zod/schema";
import type { Assistant } from "@langchain/langgraph-sdk";
import { z } from "zod/v4";
import { compiledOf, fieldNames, type Graph } from "../../pregel/index.js";
import { requireGraph, type ServerContext } from "../context.js";
import { readBody, readQuery } from "../http/body.js";
import { jsonResponse, selected } from "../http/json.js";
import { count, fields, flag, MAX_PAGE } from "../http/schema.js";
import type { AddRoute } from "../router.js";

// An assistant is one of the server's graphs. Nothing about it is stored, so it has no date of its own.

const EPOCH = "1970-01-01T00:00:00.000Z";
const SORTABLE = ["assistant_id", "graph_id", "name", "created_at", "updated_at"] as const;

const filter = z.strictObject({
  graph_id: z.string().nullish(),
  name: z.string().nullish(),
  metadata: fields.nullish(),
});
const search = filter.extend({
  limit: count(1, MAX_PAGE, 10),
  offset: count(0, Number.MAX_SAFE_INTEGER, 0),
  sort_by: z.enum(SORTABLE).nullish(),
  sort_order: z.enum(["asc", "desc"]).nullish(),
  select: z.array(z.enum([...SORTABLE, "description", "config", "context", "metadata", "version"])).nullish(),
});
const depth = z.string().regex(/^\d+$/).transform(Number);
const graphQuery = z.strictObject({ xray: z.union([depth, flag]).default(false) });
const subgraphsQuery = z.strictObject({ recurse: flag });

function assistantOf(id: string): Assistant {
  const identity = { assistant_id: id, graph_id: id, name: id, version: 1, created_at: EPOCH, updated_at: EPOCH };
  return { ...identity, config: {}, context: {}, metadata: { created_by: "system" } };
}

/** JSON Schemas. A graph that is built on annotations has no types at run time, so only its fields are named. */
function schemasOf(graph: Graph): Record<"input" | "output" | "state" | "config", unknown> {
  const untyped = (part: "input" | "output" | "state"): object | null => {
    const names = fieldNames(graph, part);
    return names.length > 0
      ? { type: "object", properties: Object.fromEntries(names.map((name) => [name, {}])) }
      : null;
  };
  const typed = (schemaOf: (graph: unknown) => unknown): unknown => {
    try {
      return schemaOf(compiledOf(graph));
    } catch {
      // JSON Schema cannot express every Zod type, such as z.custom().
      return undefined;
    }
  };
  return {
    input: typed(getInputTypeSchema) ?? untyped("input"),
    output: typed(getOutputTypeSchema) ?? untyped("output"),
    state: typed(getStateTypeSchema) ?? untyped("state"),
    config: typed(getConfigTypeSchema) ?? null,
  };
}

export function assistantRoutes(route: AddRoute, server: ServerContext): void {
  const matching = ({ graph_id, name, metadata }: z.infer<typeof filter>): Assistant[] => {
    const matches = server.core.values.matcher(metadata ?? {});
    return [...server.graphs.keys()]
      .filter((id) => id === (graph_id ?? id) && id.toLowerCase().includes(name?.toLowerCase() ?? ""))
      .map(assistantOf)
      .filter((assistant) => matches(assistant.metadata));
  };

  route("GET /ok", "open", () => jsonResponse({ ok: true }));
  route("GET /info", "open", () =>
    jsonResponse({ context: "js", flags: { assistants: true, crons: false, langsmith: false } }),
  );

  route("POST /assistants/search", "assistant.read", async ({ req }) => {
    const query = await readBody(req.raw, search, server.settings);
    const { sort_by, offset, limit } = query;
    const found = matching(query);
    const direction = query.sort_order === "asc" ? 1 : -1;
    if (sort_by) found.sort((a, b) => direction * a[sort_by].localeCompare(b[sort_by], "en"));
    const page = found.slice(offset, offset + limit).map((assistant) => selected(assistant, query.select));
    const next = offset + limit < found.length && { "X-Pagination-Next": String(offset + limit) };
    return jsonResponse(page, { "X-Pagination-Total": String(found.length), ...next });
  });

  route("POST /assistants/count", "assistant.read", async ({ req }) =>
    jsonResponse(matching(await readBody(req.raw, filter, server.settings)).length),
  );

  route("GET /assistants/:assistant", "assistant.read", ({ req }) => {
    requireGraph(server, req.param("assistant"));
    return jsonResponse(assistantOf(req.param("assistant")));
  });

  route("GET /assistants/:assistant/graph", "assistant.read", async ({ req }) => {
    const { xray } = readQuery(req, graphQuery);
    const graph = compiledOf(requireGraph(server, req.param("assistant")));
    return jsonResponse((await graph.getGraphAsync({ xray })).toJSON());
  });

  route("GET /assistants/:assistant/schemas", "assistant.read", ({ req }) => {
    const { input, output, state, config } = schemasOf(requireGraph(server, req.param("assistant")));
    return jsonResponse({
      graph_id: req.param("assistant"),
      input_schema: input,
      output_schema: output,
      state_schema: state,
      config_schema: config,
      context_schema: config,
    });
  });

  route("GET /assistants/:assistant/subgraphs/:namespace?", "assistant.read", async ({ req }) => {
    const { recurse } = readQuery(req, subgraphsQuery);
    const graph = requireGraph(server, req.param("assistant"));
    const found: [string, unknown][] = [];
    for await (const [path, subgraph] of graph.getSubgraphsAsync?.(req.param("namespace"), recurse) ?? []) {
      found.push([path, schemasOf(subgraph as Graph)]);
    }
    return jsonResponse(Object.fromEntries(found));
  });
}
