import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";

// The keys that LangGraph keeps in `configurable`.

type Configurable = Record<string, unknown>;

const RESUMING = "__pregel_resuming";

/** Keys that say where a run starts, and would take it back there, or that tie it to another graph's node. */
const POSITION_KEYS = /^(checkpoint_(id|ns|map)|thread_ts|__pregel_.*)$/;

export function withoutPosition(configurable: Configurable | undefined): Configurable {
  return Object.fromEntries(Object.entries(configurable ?? {}).filter(([key]) => !POSITION_KEYS.test(key)));
}

/** The key that makes a graph and its subgraphs use this saver in place of their own. */
export function saverKey(saver: object): Configurable {
  return { __pregel_checkpointer: saver };
}

/** The saver of the graph that a task is part of. */
export function saverOf({ configurable }: RunnableConfig): BaseCheckpointSaver | undefined {
  return configurable?.["__pregel_checkpointer"];
}

/** The answers by id that the run was started with. */
export function givenAnswers({ configurable }: RunnableConfig): Record<string, unknown> | undefined {
  return configurable?.["__pregel_resume_map"];
}

/** Whether LangGraph has told a subgraph to go on from its last checkpoint, and to ignore its input. */
export function isResuming({ configurable }: RunnableConfig): boolean {
  return configurable?.[RESUMING] === true;
}

export function takeInputInstead({ configurable = {} }: RunnableConfig): void {
  configurable[RESUMING] = false;
}

/** Whether the run starts from an earlier checkpoint. */
export function isReplay(config: RunnableConfig | undefined): boolean {
  return config?.configurable?.["__pregel_replay_state"] !== undefined;
}

/**
 * Before 1.6.0, a graph runs its finished tasks again if its config has the key `checkpoint_id`, which a task's has as
 * `undefined`. Each answer would then repeat the calls that a subagent has made beside the one that waits.
 */
export function keepFinishedTasks(config: RunnableConfig): void {
  const { configurable = {} } = config;
  if (configurable["checkpoint_id"] === undefined && !isReplay(config)) delete configurable["checkpoint_id"];
}

/** Whether this is a run's own copy of its config, which its nodes and its writes inherit, and not a caller's. */
export function isRunConfig(config: RunnableConfig): boolean {
  return typeof (config as { interrupt?: unknown }).interrupt === "function";
}

/**
 * Has a run call `check` before each step, which ends the run by throwing. With the default durability, LangGraph
 * otherwise runs every node to the end before it looks at a failed write.
 */
export function checkBeforeSteps(config: RunnableConfig, check: () => void): void {
  const run = config as { control: object };
  run.control = new Proxy(run.control, {
    get(control, name) {
      if (name === "drainRequested") check();
      const member: unknown = Reflect.get(control, name);
      return typeof member === "function" ? member.bind(control) : member;
    },
  });
}
