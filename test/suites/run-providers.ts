// Whatever has gone wrong in one turn, a strict provider accepts the next.
import { AIMessage, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import { Annotation, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { CHAT, HI, REPLY, reader, screenOf } from "../support/readers.js";
import { collect, CONFIG, failureOf, gate, THREAD } from "../support/runs.js";
import { streamingChat } from "../support/streaming-chat.js";
import { toolChat, transcript } from "../support/tool-chat.js";
import { DeltaMessages } from "../support/versions.js";

const STATES = { "a reducer": MessagesAnnotation, "a DeltaChannel": DeltaMessages };
const say = (...texts) => ({ messages: texts.map((text) => new HumanMessage(text)) });
const httpError = (status, message = "Refused.") => Object.assign(new Error(message), { status });

export function runProvidersSuite(harness: Harness): void {
  async function setUp(builder, options = CHAT) {
    const graph = builder.compile({ checkpointer: (await harness.open()).saver() });
    const saved = async () => (await graph.getState(CONFIG)).values;
    return { graph, saved, thread: durableThread(graph, THREAD, options) };
  }

  describe.each(Object.entries(STATES))("with messages in %s", (_, state) => {
    /** Its model refuses any history that has "image" in it. */
    const picky = (tools = {}, fault = (): unknown => undefined) =>
      toolChat(tools, {
        state,
        onModel: (_, messages) =>
          messages.some(({ text }) => text.includes("image")) ? Promise.reject(httpError(400)) : fault(),
      });

    it("answers after a stop between a tool's result and the reply", async () => {
      const model = gate();
      const onModel = (_, messages) => messages.at(-1).type === "tool" && model.pass();
      const { thread } = await setUp(toolChat({ look: () => "seen" }, { state, onModel }));
      await thread.start(say("use look"));
      await model.reached;
      expect(transcript(await thread.invoke(say("hi")))).toEqual([
        "use look",
        "calling",
        "seen",
        "(no reply)",
        "hi",
        "re hi",
      ]);
    });

    describe.each([CHAT, {}])("after a run that ended with a call open, with %o", (options) => {
      const openCall = async () => {
        const chat = await setUp(toolChat({}, { state }), options);
        await chat.thread.invoke(say("one"));
        const tool_calls = ["1", "2"].map((id) => ({ id, name: "look", args: {} }));
        const messages = [
          new AIMessage({ content: "calling", tool_calls }),
          new ToolMessage({ content: "seen", tool_call_id: "1" }),
        ];
        // With this message last, the graph's router takes the run for finished.
        await chat.graph.updateState(CONFIG, { messages }, "tool");
        await chat.graph.updateState(CONFIG, null, "__end__");
        expect((await chat.thread.status()).state).toBe("idle");
        return chat.thread;
      };

      it("answers a new message", async () => {
        const result = await (await openCall()).invoke(say("hi"));
        expect(transcript(result).slice(2)).toEqual(["calling", "seen", "(cancelled)", "(no reply)", "hi", "re hi"]);
      });

      it("takes the result that a client brings", async () => {
        const result = await (await openCall()).invoke({
          messages: [new ToolMessage({ content: "mine", tool_call_id: "2" })],
        });
        expect(transcript(result).slice(2)).toEqual(["calling", "seen", "mine", "re mine"]);
      });
    });

    it("goes on from before a message that the provider refused, which stays in the history", async () => {
      const { graph, thread } = await setUp(picky());
      await thread.invoke({ messages: [new SystemMessage("Be brief."), new HumanMessage("one")] });
      await expect(thread.invoke(say("an image", "what is it?"))).rejects.toThrow("Refused");
      expect(transcript(await thread.invoke(say("never mind")))).toEqual([
        "Be brief.",
        "one",
        "re one",
        "never mind",
        "re never mind",
      ]);
      const history = await collect(graph.getStateHistory(CONFIG));
      expect(history.some(({ values }) => values.messages?.some(({ text }) => text === "an image"))).toBe(true);
    });

    it("goes on after a tool's result that the provider refused, and keeps the call", async () => {
      const { thread } = await setUp(picky({ snap: () => "an image" }));
      await expect(thread.invoke(say("use snap"))).rejects.toThrow("Refused");
      const expected = ["use snap", "calling", expect.stringContaining("refused"), "(no reply)", "hi", "re hi"];
      expect(transcript(await thread.invoke(say("hi")))).toEqual(expected);
    });

    it("finds a refused message that an outage had kept", async () => {
      const faults = [httpError(503)];
      const onModel = (_, messages) => {
        if (faults.length > 0) throw faults.pop();
        if (messages.some(({ text }) => text.includes("image"))) throw httpError(400);
      };
      const { thread } = await setUp(toolChat({}, { state, onModel }));
      for (const text of ["an image", "hello?", "hello??"])
        await expect(thread.invoke(say(text))).rejects.toThrow("Refused");
      expect(transcript(await thread.invoke(say("hi")))).toEqual(["hi", "re hi"]);
    });

    it.each([
      ["a 401", httpError(401)],
      ["an outage", httpError(503)],
      ["a 400 for an empty account", httpError(400, "Your credit balance is too low.")],
      ["a 400 for a bad key", httpError(400, "API key not valid.")],
    ])("keeps a message that met %s", async (_, error) => {
      const faults = [error];
      const { thread } = await setUp(picky({}, () => faults.length > 0 && Promise.reject(faults.pop())));
      expect(await failureOf(thread.invoke(say("one")))).toBe(error);
      expect(transcript(await thread.invoke(say("two")))).toEqual(["one", "two", "re two"]);
    });
  });

  const Replacing = Annotation.Root({ messages: Annotation({ reducer: (_, list) => list, default: () => [] }) });

  describe.each(Object.entries(STATES))("a reply in %s that breaks off", (_, state) => {
    /** Its first attempt fails after two words, and the next `more` fail before any. */
    const breaking = (more) => {
      let failures = 0;
      const fails = (index) => (failures === 0 ? index === 2 : failures <= more) && ++failures;
      return streamingChat((index) => fails(index) && Promise.reject(httpError(503)), { state });
    };
    const retrying = { ...CHAT, retry: { maxAttempts: 3, initialDelayMs: 1 } };
    const WAYS = {
      start: async (thread) => (await thread.start(HI), collect(thread.join())),
      stream: (thread) => failureOf(collect(thread.stream(HI, { streamMode: "messages" }))),
    };

    it.each(Object.entries(WAYS))("keeps its words when it fails for good under %s", async (_, run) => {
      const { thread, saved } = await setUp(breaking(2), retrying);
      await run(thread);
      expect((await thread.status()).state).toBe("failed");
      expect((await saved()).messages[1]).toMatchObject({ text: "One two ", response_metadata: { stopped: true } });
      expect(screenOf(await collect(thread.join()))).toEqual(["Hi", "One two "]);
      expect(transcript(await thread.invoke(say("More")))).toEqual(["Hi", "One two ", "More", REPLY]);
    });

    it("is replaced by the whole reply when it is resumed", async () => {
      const { thread, saved } = await setUp(breaking(2), retrying);
      await WAYS.start(thread);
      expect(transcript(await thread.resume())).toEqual(["Hi", REPLY]);
      expect(transcript(await saved())).toEqual(["Hi", REPLY]);
    });

    it.each([0, 1])(
      "keeps its words when it is stopped while it waits to retry, after %i more failures",
      async (more) => {
        const waits = gate();
        let failures = 0;
        const retryOn = (error) => {
          if (failures++ === more) Object.assign(error, { retryAfterMs: 500_000, told: waits.pass() });
          return true;
        };
        const { thread, saved } = await setUp(breaking(more), { retry: { initialDelayMs: 1, retryOn } });
        await thread.start(HI);
        const shown = reader(thread);
        await waits.reached;
        await thread.stop({ keepReply: true });
        expect([transcript(await saved()), screenOf(await shown.done)]).toEqual([
          ["Hi", "One two "],
          ["Hi", "One two "],
        ]);
      },
    );
  });

  it("shows a failed reply's words in a list that its reducer replaces", async () => {
    const inner = streamingChat((index) => index === 2 && Promise.reject(new Error("Broken."))).nodes.model.runnable;
    const builder = new StateGraph(Replacing).addNode("model", inner).addEdge(START, "model");
    const { thread, saved } = await setUp(builder);
    await failureOf(collect(thread.stream(say("Hi"), { streamMode: "messages" })));
    expect(transcript(await saved())).toEqual(["Hi", "One two "]);
  });
}
