import type { RunnableConfig } from "@langchain/core/runnables";
import { getInteropZodObjectShape, interopParse, isInteropZodObject } from "@langchain/core/utils/types";
import { isCommand, ReducedValue, StateSchema } from "@langchain/langgraph/web";
import { invalidArgument, quote } from "../base/errors.js";
import { graphsIn } from "./graph.js";
import { changedPart, compiledOf, type Graph, internalsOf } from "./internals.js";

// The checks that a graph makes once it has been called, made here without calling it.

interface Middleware extends Record<string, unknown> {
  readonly name: string;
}

interface StandardSchema {
  readonly "~standard"?: { validate(value: unknown): { issues?: unknown } | Promise<{ issues?: unknown }> };
}

/** The hooks before which an agent parses a middleware's context. */
const CONTEXT_HOOKS = ["beforeAgent", "beforeModel", "wrapModelCall", "afterModel", "afterAgent"];

function isAgent(graph: Graph): boolean {
  return compiledOf(graph) !== (graph as unknown);
}

function middlewareOf(graph: Graph): readonly Middleware[] {
  if (!isAgent(graph)) return [];
  const { options } = graph as { options?: { middleware?: readonly Middleware[] } };
  if (!options) throw changedPart(`an agent's "options"`);
  return options.middleware ?? [];
}

function fieldsOf(schema: unknown): [name: string, schema: StandardSchema][] {
  if (isInteropZodObject(schema)) return Object.entries(getInteropZodObjectShape(schema));
  return Object.entries(StateSchema.isInstance(schema) ? schema.fields : {}).map(([name, field]) => [
    name,
    (ReducedValue.isInstance(field) ? (field.inputSchema ?? field.valueSchema) : field) as StandardSchema,
  ]);
}

/** The fields of the state and of the context that belong to a graph's middleware, also in the agents among its nodes. */
export async function middlewareFields(graph: Graph): Promise<Record<"state" | "context", string[]>> {
  const nodes = [...(await graphsIn(graph)).values()].flatMap((each) =>
    Object.values(internalsOf(each).builder?.nodes ?? {}),
  );
  const all = [...middlewareOf(graph), ...nodes.flatMap(({ runnable }) => (runnable?.middleware as Middleware) ?? [])];
  const namesIn = (key: string): string[] => all.flatMap((each) => fieldsOf(each[key]).map(([name]) => name));
  return { state: namesIn("stateSchema"), context: namesIn("contextSchema") };
}

/** An agent asks every input for the public fields of its middleware, even if the state has them. */
async function requireMiddlewareFields(graph: Graph, input: Record<string, unknown>): Promise<void> {
  for (const { name, stateSchema } of middlewareOf(graph)) {
    for (const [field, schema] of fieldsOf(stateSchema)) {
      const isOptional = field.startsWith("_") && input[field] === undefined;
      if (isOptional || !(await schema["~standard"]?.validate(input[field]))?.issues) continue;
      throw invalidArgument(`The input needs a valid ${quote(field)}, which the middleware ${quote(name)} requires.`);
    }
  }
}

/** The input as the graph's schema parses it. It throws if the graph or its middleware would refuse it. */
export async function parseInput(graph: Graph, input: unknown): Promise<unknown> {
  if (typeof input === "object" && input !== null && !isCommand(input)) {
    await requireMiddlewareFields(graph, input as Record<string, unknown>);
  }
  return internalsOf(graph)._validateInput(input);
}

type WithContext = RunnableConfig & { context?: object | undefined };

const agentDefaults = /* @__PURE__ */ new WeakMap<Graph, WithContext>();

/** An agent hides what `withConfig` gave it. So a copy of it is called, whose graph only returns its config. */
async function defaultsOfAgent(agent: Graph): Promise<WithContext> {
  const known = agentDefaults.get(agent);
  if (known) return known;
  const copy = (agent as Graph & { withConfig?(config: object): Graph }).withConfig?.({});
  if (!copy || compiledOf(copy) === compiledOf(agent)) return {};
  Object.assign(compiledOf(copy), { invoke: async (_: unknown, config: RunnableConfig) => config });
  const defaults = (await copy.invoke(null as never)) as WithContext;
  agentDefaults.set(agent, defaults);
  return defaults;
}

async function parseContext(graph: Graph, config: WithContext, defaults: WithContext = {}): Promise<void> {
  const context = config.context ?? defaults.context;
  await internalsOf(graph)._validateContext(context ?? { ...defaults.configurable, ...config.configurable });
  for (const middleware of middlewareOf(graph)) {
    const schema = middleware.contextSchema;
    if (!isInteropZodObject(schema) || !CONTEXT_HOOKS.some((hook) => middleware[hook])) continue;
    const shape = getInteropZodObjectShape(schema);
    interopParse(schema, Object.fromEntries(Object.entries(context ?? {}).filter(([key]) => key in shape)));
  }
}

/** Throws if the graph or its middleware would refuse the `context` of this config. */
export async function checkContext(graph: Graph, config: WithContext): Promise<void> {
  try {
    await parseContext(graph, config, compiledOf(graph).config);
  } catch (error) {
    if (!isAgent(graph) || config.context) throw error;
    await parseContext(graph, config, await defaultsOfAgent(graph));
  }
}
