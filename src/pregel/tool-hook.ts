import type { ToolCall } from "@langchain/core/messages";
import { ensureConfig, type RunnableConfig, RunnableToolLike } from "@langchain/core/runnables";
import { StructuredTool } from "@langchain/core/tools";

// A decision must reach a tool that no guard stands before: after a deploy, or in a subagent. LangGraph has no hook
// between a task and its tools, and a callback can be added neither by a saver nor by middleware. So the `invoke` of
// LangChain's two classes of tool is wrapped, once the process has come upon an interrupt or a guard.

type Invoke = (input: unknown, config?: RunnableConfig) => Promise<unknown>;

/** One use of a tool, about to be made. */
export interface ToolUse {
  readonly tool: { readonly name: string };
  readonly call: ToolCall;
  /** Whether the tool was given a model's call, and not only arguments. */
  readonly isCall: boolean;
  /** The kind of guard that has already got a person's approval for it. */
  readonly clearedBy: "middleware" | "tool" | undefined;
  readonly config: RunnableConfig;
  /** Goes on with the call as it is. */
  run(): Promise<unknown>;
  /** Goes on with it as a tool's guard has approved it. */
  runCleared(args: unknown): Promise<unknown>;
  withArgs(args: unknown): ToolUse;
  /** The same use, with more in `configurable` for the tool and for any graph that it calls. */
  with(configurable: object): ToolUse;
}

const CLEARED = /* @__PURE__ */ Symbol.for("langgraph-checkpoint-edge.cleared");

/** A copy that marks a call as approved: middleware marks its arguments, and a tool its config. A spread drops the mark. */
export function clear<T extends object>(value: T): T {
  return Object.defineProperty({ ...value }, CLEARED, { value: true });
}

export function useOf(
  tool: ToolUse["tool"],
  invoke: Invoke,
  input: unknown,
  given: RunnableConfig | undefined,
): ToolUse {
  const isCall = (input as Partial<ToolCall> | undefined)?.type === "tool_call";
  const call = { ...(isCall ? (input as ToolCall) : { args: input as ToolCall["args"] }), name: tool.name };
  // The context of `withConfig` may be gone by the time that the tool runs.
  const config = given?.configurable ? given : ensureConfig(given);
  const inputWith = (args: unknown): unknown => (isCall ? { ...call, args } : args);
  return {
    tool,
    call,
    isCall,
    clearedBy: CLEARED in config ? "tool" : CLEARED in Object(call.args) ? "middleware" : undefined,
    config: { ...config, toolCall: call } as RunnableConfig,
    run: () => invoke(input, config),
    with(configurable) {
      const own = { ...config, configurable: { ...config.configurable, ...configurable } };
      return useOf(tool, invoke, input, CLEARED in config ? clear(own) : own);
    },
    runCleared: (args) => invoke(inputWith(args), clear(config)),
    withArgs: (args) => useOf(tool, invoke, inputWith(args), config),
  };
}

const hooks = /* @__PURE__ */ new Set<unknown>();

/** From now on, `hook` makes each call of a tool that is inside a graph's task. */
export function aroundTools(hook: (use: ToolUse) => Promise<unknown>): void {
  if (hooks.has(hook)) return;
  hooks.add(hook);
  for (const { prototype } of [StructuredTool, RunnableToolLike] as { prototype: { invoke: Invoke } }[]) {
    const { invoke } = prototype;
    prototype.invoke = function (this: ToolUse["tool"], input, given) {
      const use = useOf(this, invoke.bind(this), input, given);
      return use.config.configurable?.["__pregel_scratchpad"] ? hook(use) : invoke.call(this, input, given);
    };
  }
}
