import type { RunnableConfig } from "@langchain/core/runnables";

// The only hook that middleware has in the step that calls tools is `wrapToolCall`. With that, LangChain fails a run at a
// tool's error, and refuses the version "v1". So the graph of an agent is looked at as it is compiled.

interface Step {
  /** That of a node which runs one of its hooks. */
  readonly middleware?: object;
  invoke(input: unknown, config: RunnableConfig): Promise<unknown>;
}

interface Builder {
  readonly nodes: Record<string, { readonly runnable: Step } | undefined>;
  compile: (this: Builder, ...args: unknown[]) => unknown;
}

/** Given one of an agent's middleware, it may return a function to call with the config of each task that calls tools. */
type Hook = (middleware: object) => ((config: RunnableConfig) => void) | undefined;

/**
 * From now on, `hook` is shown the middleware of each agent that is made. `agent` is any agent: it has the very class
 * of graph that LangChain uses, which may be from another copy of LangGraph than ours.
 */
export function beforeAgentTools(agent: { readonly builder: object }, hook: Hook): void {
  const prototype = Object.getPrototypeOf(agent.builder) as Builder;
  const { compile } = prototype;
  const seen = new WeakSet<Builder>();
  prototype.compile = function (this: Builder, ...args) {
    if (!seen.has(this)) attach(this, hook);
    seen.add(this);
    return compile.apply(this, args);
  };
}

function attach({ nodes }: Builder, hook: Hook): void {
  const tools = nodes["tools"]?.runnable;
  for (const node of Object.values(nodes)) {
    const middleware = node?.runnable.middleware;
    const before = middleware && hook(middleware);
    if (!before || !tools) continue;
    const invoke = tools.invoke.bind(tools);
    tools.invoke = (input, config) => (before(config), invoke(input, config));
  }
}
