import {
  getConfigTypeSchema,
  getInputTypeSchema,
  getOutputTypeSchema,
  getStateTypeSchema,
} from "@langchain/langgraph/zod/schema";
import { z } from "zod/v4";
import { compiledOf, fieldNames, type Graph } from "../../pregel/index.js";
import type { PrivateFields } from "../audience/private-fields.js";
import type { ServerContext } from "../context.js";
import { readQuery } from "../http/body.js";
import { flag } from "../http/schema.js";
import type { AddRoute } from "../router.js";
import { requireAssistant, requireGraph } from "./lookup.js";

// The routes that describe an assistant's graph.

const depth = z.string().regex(/^\d+$/).transform(Number);
const graphQuery = z.strictObject({ xray: z.union([depth, flag]).default(false) });
const subgraphsQuery = z.strictObject({ recurse: flag });

function withoutPrivate(schema: unknown, fields: PrivateFields): unknown {
  const { properties, required } = Object(schema) as { properties?: object; required?: string[] };
  if (!properties) return schema;
  return {
    ...(schema as object),
    properties: fields.omit(properties),
    required: required?.filter((name) => !fields.has(name)),
  };
}

/** JSON Schemas. A graph that is built on annotations has no types at run time, so only its fields are named. */
function schemasOf(graph: Graph, fields: PrivateFields): Record<"input" | "output" | "state" | "config", unknown> {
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
    input: withoutPrivate(typed(getInputTypeSchema) ?? untyped("input"), fields),
    output: withoutPrivate(typed(getOutputTypeSchema) ?? untyped("output"), fields),
    state: withoutPrivate(typed(getStateTypeSchema) ?? untyped("state"), fields),
    config: typed(getConfigTypeSchema) ?? null,
  };
}

export function graphRoutes(route: AddRoute, server: ServerContext): void {
  const graphOf = async (assistantId: string): Promise<[graph: Graph, name: string]> => {
    const { graph_id } = await requireAssistant(server, assistantId);
    return [requireGraph(server, graph_id), graph_id];
  };

  route("GET /assistants/:assistant/graph", "assistant.read", async ({ req }) => {
    const { xray } = readQuery(req, graphQuery);
    const [graph] = await graphOf(req.param("assistant"));
    return Response.json((await compiledOf(graph).getGraphAsync({ xray })).toJSON());
  });

  route("GET /assistants/:assistant/schemas", "assistant.read", async ({ req }) => {
    const [graph, name] = await graphOf(req.param("assistant"));
    const { input, output, state, config } = schemasOf(graph, server.privateFields);
    return Response.json({
      graph_id: name,
      input_schema: input,
      output_schema: output,
      state_schema: state,
      config_schema: config,
      context_schema: config,
    });
  });

  route("GET /assistants/:assistant/subgraphs/:namespace?", "assistant.read", async ({ req }) => {
    const { recurse } = readQuery(req, subgraphsQuery);
    const [graph] = await graphOf(req.param("assistant"));
    const found: [string, unknown][] = [];
    for await (const [path, subgraph] of graph.getSubgraphsAsync?.(req.param("namespace"), recurse) ?? []) {
      found.push([path, schemasOf(subgraph as Graph, server.privateFields)]);
    }
    return Response.json(Object.fromEntries(found));
  });
}
