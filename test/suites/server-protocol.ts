import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph, StreamChannel } from "@langchain/langgraph/web";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { interrupt } from "langgraph-checkpoint-edge/agent";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod/v4";
import { wrapBackend } from "../support/backends.js";
import type { Harness } from "../support/harness.js";
import { eventually, isEnd, wire } from "../support/protocol.js";
import { keepingLogs } from "../support/readers.js";
import { pause } from "../support/runs.js";
import { serve, transcript, userInput } from "../support/server.js";

export function serverProtocolSuite(harness: Harness): void {
  async function setUp(options = {}, saverOf = (store) => store.saver()) {
    const store = await harness.open();
    const served = serve(saverOf(store), options);
    const saved = async () => transcript((await served.client.threads.getState("t")).values);
    return { ...served, ...wire(served.server.connection), store, saved };
  }

  async function withGraph(builder, options = {}) {
    const agent = builder.compile({ checkpointer: (await harness.open()).saver(), ...options });
    return wire(agentServer({ agent }).connection);
  }

  describe("events", () => {
    it("gives the SDK a run's words and its output, and creates the thread", async () => {
      const { client, server } = await setUp();
      const thread = client.threads.stream("t", { assistantId: "agent", fetch: server.connection.fetch });
      onTestFinished(() => thread.close());
      const { messages } = thread;
      await thread.run.start({ input: userInput("a\n\ndata: b"), metadata: { title: "First" } });
      const words = [];
      for await (const message of messages) for await (const word of message.text) words.push(word);
      expect(words).toEqual(["You", " said:", " a\n\ndata:", " b"]);
      expect(transcript(await thread.output)).toEqual(["human: a\n\ndata: b", "ai: You said: a\n\ndata: b"]);
      expect((await client.threads.get("t")).metadata).toMatchObject({ title: "First", graph_id: "agent" });
    });

    it("stays open from before the first run to after the last, with rising seq", async () => {
      const { listen, start } = await setUp();
      const stream = await listen();
      const runs = [];
      for (const text of ["one", "fail", "two"]) {
        runs.push((await start(text)).result.run_id);
        await stream.ended(runs.length);
      }
      expect(stream.states()).toEqual(["running", "completed", "running", "failed", "running", "completed"]);
      expect(stream.events.filter(isEnd).map(({ event_id }) => event_id.split(":", 2))).toEqual(
        runs.map((id) => ["synth", id]),
      );
      expect(stream.events.filter(isEnd)[1].params.data.error).toBe("The model failed.");
      const seqs = stream.events.map(({ seq }) => seq);
      expect(seqs).toEqual(seqs.toSorted((a, b) => a - b));
      expect(new Set(stream.events.map(({ event_id }) => event_id)).size).toBe(seqs.length);
      expect(stream.closed).toBe(false);
    });

    it("gives each run that follows its opening, however slow its store then is", async () => {
      let held = Promise.resolve();
      const { listen, store } = await setUp({}, (own) => {
        const backend = own.backend();
        const read = async (request) => (await pause(5), await held, backend.read(request));
        return new EdgeSaver(wrapBackend(backend, { read }));
      });
      const stream = await listen();
      let release;
      held = new Promise((resolve) => (release = resolve));
      const { runs } = serve(store.saver()).client;
      for (const text of ["one", "two"])
        await runs.wait("t", "agent", { input: userInput(text), ifNotExists: "create" });
      release();
      await stream.ended(2);
    });

    it("replays a run with the same ids through another saver, and after `since`", async () => {
      const { listen, start, hold, store } = await setUp({}, keepingLogs);
      const gate = hold("two");
      const live = await listen();
      await start("one two");
      await eventually(() => expect(live.text()).toBe("You said: one"));
      const far = await wire(serve(store.saver()).server.connection).listen();
      const since = live.events[4].seq;
      const rest = await listen({ since });
      await eventually(() => expect(far.text()).toBe("You said: one"));
      gate.open();
      await Promise.all([live.ended(), far.ended(), rest.ended()]);
      // A message repeats its content as `content_blocks` until it has been stored.
      const lasting = (key, value) => (key === "timestamp" || key === "content_blocks" ? undefined : value);
      const eventsOf = ({ events }) => JSON.parse(JSON.stringify(events, lasting));
      expect(eventsOf(far)).toEqual(eventsOf(live));
      expect(eventsOf(rest)).toEqual(eventsOf(live).slice(5));
    });

    it("filters a subgraph's events by channel, namespace and depth", async () => {
      const { listen, start } = await setUp();
      const channels = ["messages", "lifecycle"];
      const inner = await listen({ channels, namespaces: [["research"]] });
      const outer = await listen({ channels: [...channels, "values"], namespaces: [[]], depth: 0 });
      await start("research cats");
      await outer.ended();
      await eventually(() =>
        expect(inner.events.at(-1).params.data).toEqual({ event: "completed", graph_name: "research" }),
      );
      expect(inner.text()).toBe("Found: research cats");
      expect(new Set(inner.events.map(({ method }) => method))).toEqual(new Set(channels));
      expect(inner.states()).toEqual([]);
      expect(outer.events.flatMap(({ params }) => params.namespace)).toEqual([]);
      expect(transcript(outer.data("values").at(-1))).toEqual(["human: research cats", "ai: Found: research cats"]);
    });

    it("streams tools, custom events, a transformer's channel and checkpoints", async () => {
      const double = tool(({ n }) => `${2 * n}`, { name: "double", schema: z.object({ n: z.number() }) });
      const builder = new StateGraph(MessagesAnnotation)
        .addNode("work", async (_, config) => {
          config.writer("half way");
          const call = { type: "tool_call", id: "c", name: "double", args: { n: 2 } } as const;
          return { messages: [await double.invoke(call, config)] };
        })
        .addEdge(START, "work");
      const nodes = () => {
        const channel = StreamChannel.remote("nodes");
        const process = ({ method, params }) => (method === "updates" && channel.push(params.node), true);
        return { init: () => ({ channel }), process };
      };
      const { listen, start } = await withGraph(builder, { transformers: [nodes] });
      const [all, named] = [await listen(), await listen({ channels: ["custom:nodes", "lifecycle"] })];
      await start("go");
      await Promise.all([all.ended(), named.ended()]);
      expect(all.data("tools")).toMatchObject([
        { event: "tool-started", tool_call_id: "c", tool_name: "double" },
        { event: "tool-finished", tool_call_id: "c", output: { type: "tool", content: "4" } },
      ]);
      expect(all.data("custom")).toEqual([{ payload: "half way" }, { name: "nodes", payload: "work" }]);
      expect(named.data("custom")).toEqual([{ name: "nodes", payload: "work" }]);
      const [first, second] = all.data("checkpoints");
      expect(second).toMatchObject({ parent_id: first.id, step: 1, source: "loop" });
    });

    it("shows the text and values of a run from the classic routes", async () => {
      const { listen, client } = await setUp();
      await client.threads.create({ threadId: "t" });
      const stream = await listen();
      await client.runs.create("t", "agent", { input: userInput("hi"), streamMode: ["messages-tuple", "custom"] });
      await stream.ended();
      expect(stream.text()).toBe("You said: hi");
      expect(stream.data("messages").at(-1).event).toBe("message-finish");
      expect(stream.data("custom")).toEqual([{ payload: { replying: true } }]);
      expect(stream.data("values").at(-1).messages[1].id).toBe(stream.data("messages")[0].id);
    });

    it("ends the open message and subgraph of a run that is stopped from elsewhere", async () => {
      const { start, hold, store } = await setUp();
      const { server, client } = serve(store.saver());
      hold("cats");
      const { result } = await start("research cats");
      const stream = await wire(server.connection).listen();
      await eventually(() => expect(stream.text()).toBe("Found: research"));
      await client.runs.cancel("t", result.run_id);
      await stream.ended();
      expect(stream.data("messages").at(-1).event).toBe("error");
      const last = new Map(stream.data("lifecycle").map(({ graph_name, event }) => [graph_name, event]));
      expect(last.get("agent")).toBe("interrupted");
      expect([...last.values()]).not.toContain("started");
    });
  });

  describe("a busy thread", () => {
    const second = ["human: two", "ai: You said: two"];
    it.each([
      [undefined, ["human: one", "ai: You said: one", ...second]],
      ["enqueue", ["human: one", "ai: You said: one", ...second]],
      ["interrupt", ["human: one", "ai: You said:", ...second]],
      ["rollback", second],
      ["reject", ["human: one", "ai: You said: one"]],
    ])("follows the strategy %s", async (multitaskStrategy, expected) => {
      const { listen, start, hold, saved } = await setUp();
      const gate = hold("one");
      const stream = await listen();
      await start("one");
      await eventually(() => expect(stream.text()).toBe("You said:"));
      const reply = await start("two", { multitaskStrategy });
      expect(reply).toMatchObject(
        multitaskStrategy === "reject" ? { status: 409, code: "thread_busy" } : { status: 200 },
      );
      if (!["interrupt", "rollback"].includes(multitaskStrategy)) gate.open();
      await stream.ended(multitaskStrategy === "reject" ? 1 : 2);
      expect(await saved()).toEqual(expected);
      expect(transcript(stream.data("values").at(-1))).toEqual(expected);
    });
  });

  describe("input.respond", () => {
    it("answers a subgraph's interrupt once", async () => {
      const { listen, start, command, saved } = await setUp();
      const stream = await listen();
      await start("research cats?");
      await stream.ended();
      const [{ params }, ...others] = stream.events.filter(({ method }) => method === "input.requested");
      expect([params.data.payload, params.namespace[0].split(":")[0], others]).toEqual([
        { question: "Search?" },
        "research",
        [],
      ]);
      const answer = { interrupt_id: params.data.interrupt_id, namespace: params.namespace, response: false };
      await command("input.respond", answer);
      await stream.ended(2);
      expect(stream.states()).toEqual(["running", "interrupted", "running", "completed"]);
      expect(stream.data("input.answered")).toEqual([{ interrupt_ids: [answer.interrupt_id] }]);
      expect(await command("input.respond", answer)).toMatchObject({ status: 409, error: "no_such_interrupt" });
      expect(await saved()).toEqual(["human: research cats?", "ai: Found: research cats?"]);
    });

    it("answers several interrupts, with an update and a goto", async () => {
      const ask = (name) => (_, config) => ({
        messages: [{ type: "ai", content: [name, interrupt(config, name)].join(" ") }],
      });
      const builder = new StateGraph(MessagesAnnotation)
        .addNode("a", ask("a"))
        .addNode("b", ask("b"))
        .addNode("audit", () => ({ messages: [{ type: "ai", content: "audited" }] }))
        .addConditionalEdges(START, () => ["a", "b"], ["a", "b", "audit"]);
      const { listen, start, command } = await withGraph(builder);
      const stream = await listen();
      await start("go");
      await stream.ended();
      const responses = stream
        .data("input.requested")
        .map(({ interrupt_id, payload }) => ({ interrupt_id, response: payload.toUpperCase() }));
      await command("input.respond", { responses, update: userInput("noted"), goto: "audit" });
      await stream.ended(2);
      expect(transcript(stream.data("values").at(-1)).sort()).toEqual([
        "ai: a A",
        "ai: audited",
        "ai: b B",
        "human: go",
        "human: noted",
      ]);
    });

    it("does not replay an interrupt that has been answered", async () => {
      const { listen, start, command, hold } = await setUp();
      const stream = await listen();
      await start("pay");
      await stream.ended();
      const gate = hold("tools");
      await command("input.respond", { interrupt_id: stream.data("input.requested")[0].interrupt_id, response: "yes" });
      const late = await listen();
      gate.open();
      await late.ended();
      expect([late.states(), late.data("input.requested")]).toEqual([["running", "completed"], []]);
    });
  });

  describe("refusals", () => {
    const run = { assistant_id: "agent", input: userInput("hi") };
    const answer = { interrupt_id: "0".repeat(32), response: 1 };
    it("names the cause of a bad command, and changes nothing", async () => {
      const { command, start, listen, client, errors } = await setUp();
      const stream = await listen();
      await start("pay");
      await stream.ended();
      const before = await client.threads.getState("t");
      for (const [method, params, error, cause] of [
        ["state.fork", {}, "not_supported", "state.fork"],
        ["constructor", {}, "not_supported", "constructor"],
        ["run.start", {}, "invalid_argument", "assistant_id"],
        ["run.start", { ...run, assistant_id: "other" }, "invalid_argument", "other"],
        ["run.start", { ...run, webhook: "/x" }, "not_supported", "webhook"],
        ["run.start", { ...run, langsmith_tracer: { project_name: "p" } }, "not_supported", "langsmith_tracer"],
        ["run.start", { ...run, multitaskStrategy: "wait" }, "invalid_argument", "multitaskStrategy"],
        ["run.start", { ...run, config: { configurable: { __pregel_read: 1 } } }, "invalid_argument", "__pregel_read"],
        ["run.start", { ...run, config: { configurable: { checkpoint_id: "gone" } } }, "invalid_argument", "gone"],
        ["input.respond", { response: 1 }, "invalid_argument", "interrupt_id"],
        ["input.respond", { responses: [] }, "invalid_argument", "responses"],
        ["input.respond", { responses: [answer, answer] }, "invalid_argument", "twice"],
        ["input.respond", answer, "no_such_interrupt", answer.interrupt_id],
        ["input.respond", { ...answer, interrupt_id: "mine" }, "no_such_interrupt", "mine"],
      ] as const) {
        const reply = await command(method, params);
        expect(reply).toMatchObject({ type: "error", id: 7, error, message: expect.stringContaining(cause) });
        expect(Math.floor(reply.status / 100)).toBe(4);
      }
      expect(await client.threads.getState("t")).toEqual(before);
      expect([stream.states(), errors]).toEqual([["running", "interrupted"], []]);
    });

    it("refuses a bad filter, and an answer on a thread that does not exist", async () => {
      const { post, command, client } = await setUp();
      for (const filter of [{}, { channels: [] }, { channels: ["debug"] }, { channels: ["values"], depth: -1 }]) {
        expect((await post("stream/events", filter)).status).toBe(422);
      }
      expect(await command("input.respond", answer)).toMatchObject({ status: 404, error: "no_such_run" });
      expect(await client.threads.search()).toEqual([]);
    });
  });
}
