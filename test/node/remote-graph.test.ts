import { setTimeout as sleep } from "node:timers/promises";
import { Command, MemorySaver, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { RemoteGraph } from "@langchain/langgraph/remote";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver, MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it } from "vitest";
import { wrapBackend } from "../support/backends.js";
import { CONFIG, collect, failureOf, gate } from "../support/runs.js";
import { clientOf, serve, transcript, userInput } from "../support/server.js";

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

  describe("with a node that asks twice", () => {
    function asksTwice(between = async () => {}) {
      const backend = new MemoryBackend();
      // A slow store widens the gap between an interrupt's frame and the end of its run.
      const commit = async (change) => (await sleep(10), backend.commit(change));
      const agent = new StateGraph(MessagesAnnotation)
        .addNode("ask", async (_, config) => {
          const first = interrupt<string>(config, "One?");
          await between();
          return { messages: [{ type: "ai", content: first + interrupt<string>(config, "Two?") }] };
        })
        .addEdge(START, "ask")
        .compile({ checkpointer: new EdgeSaver(wrapBackend(backend, { commit })) });
      const remote = new RemoteGraph({ graphId: "agent", client: clientOf(agentServer({ agent })) });
      return { remote, answer: (resume) => remote.invoke(new Command({ resume }), CONFIG) };
    }
    const asks = (value) => ({ interrupts: [{ value }] });

    it("answers each interrupt as soon as it is raised", async () => {
      const { remote, answer } = asksTwice();
      await expect(remote.invoke(userInput("Hi"), CONFIG)).rejects.toMatchObject(asks("One?"));
      await expect(answer("a")).rejects.toMatchObject(asks("Two?"));
      expect(transcript(await answer("b")).at(-1)).toBe("ai: ab");
    });

    it("does not give a repeated answer to an interrupt that has yet to be raised", async () => {
      const held = gate();
      const { remote, answer } = asksTwice(held.pass);
      await expect(remote.invoke(userInput("Hi"), CONFIG)).rejects.toMatchObject(asks("One?"));
      const first = failureOf(answer("a"));
      await held.reached;
      const repeated = failureOf(answer("a"));
      await Promise.race([repeated, sleep(1000)]);
      held.open();
      expect([await first, await repeated]).toMatchObject([asks("Two?"), { status: 409 }]);
    });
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
