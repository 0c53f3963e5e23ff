import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { entrypoint, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { createAgent, tool } from "langchain";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import type { Harness } from "../support/harness.js";
import { CHAT, HI, REPLY, reader, screenOf } from "../support/readers.js";
import { atEveryCommit, collect, gate, PATIENT, THREAD } from "../support/runs.js";
import { WORDS, WordModel } from "../support/streaming-chat.js";
import { requireToolResults, transcript } from "../support/tool-chat.js";

/** Answers "Look" with a call of the tool, and anything else with words. */
class LookingModel extends WordModel {
  bindTools() {
    return this;
  }

  override async *_streamResponseChunks(messages, options, manager) {
    requireToolResults(messages);
    if (messages.at(-1).text !== "Look") return yield* super._streamResponseChunks(messages, options, manager);
    const tool_call_chunks = [{ name: "look", args: "{}", id: `call-${messages.length}`, index: 0 }];
    const chunk = new ChatGenerationChunk({ text: "", message: new AIMessageChunk({ content: "", tool_call_chunks }) });
    yield chunk;
    await manager?.handleLLMNewToken("", undefined, undefined, undefined, undefined, { chunk });
  }
}

/** The options of an agent that hangs once, in its reply or in the model that its tool calls. */
function hangingIn(where: "reply" | "tool") {
  let calls = 0;
  const hang = (here) => (index) => here === where && index === 2 && ++calls === 1 && gate().pass();
  const inner = new WordModel(["Inner ", "notes ", "only."], hang("tool"));
  const look = tool(async (_, config) => (await inner.invoke("?", config), "seen"), {
    name: "look",
    description: "Looks.",
    schema: z.object({}),
  });
  return { model: new LookingModel(WORDS, hang("reply")), tools: [look] };
}

const SHAPES = {
  "an agent": (options, checkpointer) => createAgent({ ...options, checkpointer }),
  "an agent as a node": (options, checkpointer) =>
    new StateGraph(MessagesAnnotation)
      .addNode("agent", createAgent(options).graph)
      .addEdge(START, "agent")
      .compile({ checkpointer }),
};

const LOOK = { messages: [{ role: "user", content: "Look" }] };
const hears = ({ events }, words) => expect.poll(() => screenOf(events).join(""), PATIENT).toContain(words);
const saved = async (thread) =>
  transcript(
    (await collect(thread.join())).findLast(({ mode, namespace }) => mode === "values" && namespace.length === 0).data,
  );

export function runBackgroundAgentsSuite(harness: Harness): void {
  describe.each(Object.entries(SHAPES))("with %s", (shape, build) => {
    // A node's own messages reach the graph only when it returns.
    const own = (...messages) => (shape === "an agent" ? messages : []);
    const opener =
      (store, options) =>
      (saver = store.saver()) =>
        durableThread(build(options, saver), THREAD, CHAT);

    describe.each([{ subgraphs: true }, { version: "v3" }])("streaming %o", (config) => {
      it("keeps the words of a reply that follows a tool", async () => {
        const open = opener(await harness.open(), hangingIn("reply"));
        await open().start(LOOK, config);
        await hears(reader(open()), "One two ");
        await open().stop({ keepReply: true });
        expect(await saved(open())).toEqual(["Look", ...own("", "seen"), "One two "]);
      });

      it("does not take a tool's words for the reply", async () => {
        const open = opener(await harness.open(), hangingIn("tool"));
        await open().start(LOOK, config);
        await hears(reader(open()), "Inner notes ");
        const next = open();
        await next.start(HI, config);
        expect(await saved(next)).toEqual(["Look", ...own("", "(cancelled)", "(no reply)"), "Hi", REPLY]);
      });
    });

    it("keeps the words once, wherever the caller that closes the run dies", async () => {
      await atEveryCommit(harness, async (store, dying) => {
        const open = opener(store, hangingIn("reply"));
        await open().start(HI, { subgraphs: true });
        const abort = new AbortController();
        const elsewhere = reader(open(), { signal: abort.signal });
        await hears(elsewhere, "One two ");
        abort.abort();
        await elsewhere.done.catch(() => {});
        await open().stop();
        await dying((saver) => open(saver).stop({ keepReply: true }));
        const next = open();
        await next.recover();
        expect(transcript(await next.invoke({ messages: "More" }))).toEqual(["Hi", "One two ", "More", REPLY]);
      });
    });
  });

  it("streams an entrypoint, and can stop it", async () => {
    const store = await harness.open();
    const { model } = hangingIn("reply");
    const open = () =>
      durableThread(
        entrypoint(
          { name: "main", checkpointer: store.saver() },
          async (text, config) => (await model.invoke(text, config)).text,
        ),
        THREAD,
      );
    await open().start("Hi");
    const stopped = reader(open());
    await stopped.shows(["One two "]);
    await open().stop({ keepReply: true });
    expect((await stopped.done).at(-1).data.state).toBe("stopped");
    const thread = open();
    const { done } = await thread.start("Hi");
    const ending = [{ mode: "values", data: REPLY }, { data: { state: "idle" } }];
    expect((await collect(open().join())).slice(-2)).toMatchObject(ending);
    await done;
    expect(await collect(open().join())).toMatchObject(ending);
  });
}
