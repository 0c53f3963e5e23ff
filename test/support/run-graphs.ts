// One of each kind of graph that durableThread takes. `visit` hears of every task that starts.
import { entrypoint, START, task } from "@langchain/langgraph/web";
import { createAgent } from "langchain";
import { interrupt, withConfig } from "langgraph-checkpoint-edge/agent";
import { chain } from "./runs.js";
import { payTool, ScriptedModel } from "./scripted-model.js";

/** `work` stands in the middle of each, and what it returns ends up in the result. */
export const GRAPHS = {
  "a StateGraph": {
    input: { log: ["hi"] },
    build: (checkpointer, work, visit) =>
      chain({ a: visit, b: work, c: visit })
        .addNode("side", (_, config) => ({ log: [visit(config) ?? "side"] }))
        .addEdge(START, "side")
        .compile({ checkpointer }),
    result: ({ log }) => log,
  },
  "a subgraph": {
    input: { log: ["hi"] },
    build: (checkpointer, work, visit) =>
      chain({ sub: chain({ a: visit, b: work, c: visit }).compile(), z: visit }).compile({ checkpointer }),
    result: ({ log }) => log,
  },
  "an agent": {
    input: { messages: "hi" },
    build: (checkpointer, work) =>
      createAgent({
        model: new ScriptedModel([{ name: "pay", args: { amount: 1 } }]),
        tools: [payTool(async (_, config) => work(config))],
        checkpointer,
      }),
    result: ({ messages }) => messages.map(({ type, text }) => `${type}: ${text}`),
  },
  "an entrypoint": {
    input: "hi",
    build: (checkpointer, work, visit) => {
      const step = task("step", (name: string) => name);
      return entrypoint({ name: "flow", checkpointer }, async (input, config) => {
        visit(config);
        const first = await withConfig(config, () => step("a"));
        return { log: [input, first, await work(config), await withConfig(config, () => step("c"))] };
      });
    },
    result: ({ log }) => log,
  },
};

export function askTwice(config): string {
  return `${interrupt<string>(config, "first?")} then ${interrupt<string>(config, "second?")}`;
}
