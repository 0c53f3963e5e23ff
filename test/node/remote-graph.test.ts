import { Command, MemorySaver, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { CONFIG, collect } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";

const HELLO = ["human: Hello", "ai: You said: Hello"];

function remoteGraph(options = {}) {
  const saver = new InMemorySaver();
  return { saver, remote: new RemoteGraph({ graphId: "agent", client: serve(saver, options).client }) };
}

describe("RemoteGraph", () => {
  it("invokes on a thread, and without one", async () => {
    const { remote, saver } = remoteGraph();
    expect(transcript(await remote.invoke(userInput("Hello")))).toEqual(HELLO);
    expect(await collect(saver.listThreads())).toEqual([]);
    await remote.invoke(userInput("Hello"), CONFIG);
    expect(transcript(await remote.invoke(userInput("Hello"), CONFIG))).toEqual([...HELLO, ...HELLO]);
    await expect(remote.invoke(userInput("fail"), CONFIG)).rejects.toThrow("The model failed.");
  });

  it("streams tokens, custom events and subgraphs", async () => {
    const { remote } = remoteGraph();
    const chunks = await collect(remote.stream(userInput("Hello"), { ...CONFIG, streamMode: ["messages", "custom"] }));
    expect(chunks.map(([mode, data]) => (mode === "custom" ? data : data[0].content))).toEqual([
      { replying: true },
      "You",
      " said:",
      " Hello",
    ]);
    const nested = await collect(remote.stream(userInput("research it"), { ...CONFIG, subgraphs: true }));
    expect(nested.map(([namespace, update]) => [namespace.length, ...Object.keys(update)])).toEqual([
      [1, "search"],
      [0, "research"],
    ]);
  });

  it("passes its config and context on", async () => {
    const seen = [];
    const { remote } = remoteGraph({ hook: (point, config) => point === "model" && seen.push(config) });
    const config = {
      configurable: { ...CONFIG.configurable, model: "small" },
      context: { user: "ada" },
      tags: ["t"],
      recursionLimit: 5,
    };
    await remote.invoke(userInput("Hello"), config);
    expect(seen).toMatchObject([config]);
  });

  it("raises an interrupt, and takes a Command", async () => {
    const { remote } = remoteGraph();
    await expect(remote.invoke(userInput("pay"), CONFIG)).rejects.toMatchObject({
      interrupts: [{ value: { question: "Pay 20?" } }],
    });
    expect((await remote.getState(CONFIG)).next).toEqual(["tools"]);
    expect(transcript(await remote.invoke(new Command({ resume: "yes" }), CONFIG)).at(-1)).toBe("ai: Result: yes");
  });

  it("takes a Command with a Send", async () => {
    const { remote } = remoteGraph();
    await remote.invoke(userInput("Hello"), CONFIG);
    const goto = [new Send("research", userInput("this"))];
    expect(transcript(await remote.invoke(new Command({ goto }), CONFIG)).at(-1)).toBe("ai: Found: this");
  });

  it("reads and updates the state, and reads the history and the graph", async () => {
    const { remote } = remoteGraph();
    await remote.invoke(userInput("Hello"), CONFIG);
    const updated = await remote.updateState(CONFIG, { messages: [{ type: "ai", content: "More" }] }, "model");
    expect(transcript((await remote.getState(updated)).values)).toEqual([...HELLO, "ai: More"]);
    const history = await collect(remote.getStateHistory(CONFIG));
    expect(history.map(({ metadata }) => metadata.source)).toEqual(["update", "loop", "loop", "input"]);
    expect(await collect(remote.getStateHistory(CONFIG, { before: history[1].config }))).toEqual(history.slice(2));
    expect(Object.keys((await remote.getGraphAsync()).nodes)).toEqual(
      expect.arrayContaining(["model", "tools", "research"]),
    );
    expect((await collect(remote.getSubgraphsAsync())).map(([name]) => name)).toEqual(["research"]);
  });

  it("is a node of another graph", async () => {
    const { remote } = remoteGraph();
    const parent = new StateGraph(MessagesAnnotation)
      .addNode("child", remote)
      .addEdge(START, "child")
      .compile({ checkpointer: new MemorySaver() });
    expect(transcript(await parent.invoke(userInput("Hello"), CONFIG))).toEqual(HELLO);
    expect(transcript(await parent.invoke(userInput("Hello"), CONFIG))).toEqual([...HELLO, ...HELLO]);
  });
});
