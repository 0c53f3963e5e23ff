import { ChatAnthropic } from "@langchain/anthropic";
import { AIMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { chatTransport } from "langgraph-checkpoint-edge/ai-sdk";
import { connect } from "langgraph-checkpoint-edge/client";
import { describe, expect, it } from "vitest";
import { chatServer, eventually, VERSIONS } from "../support/ai-sdk.js";
import { linesOf, toldAgent } from "../support/chat-agent.js";
import { clientOf, remote } from "../support/server.js";
import { OLDEST } from "../support/versions.js";

const HI = ["user: Hi", "assistant: You said Hi"];
const LOOKED = ["user: look:1", "assistant: look output-available | Results success"];
const THREAD = { configurable: { thread_id: "a/chat" } };
const FILES = [
  { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA", filename: "a.png" },
  { type: "file", mediaType: "image/jpeg", url: "https://files.invalid/b.jpg" },
  { type: "file", mediaType: "application/pdf", url: "data:application/pdf;base64,BBBB", filename: "c.pdf" },
];

const oneNode = (node) => (checkpointer) =>
  new StateGraph(MessagesAnnotation).addNode("node", node).addEdge(START, "node").compile({ checkpointer });

/** A hook that throws when it first comes to `point`. */
function failsOnce(point, error) {
  let hasFailed = false;
  return (now) => {
    if (now !== point || hasFailed) return;
    hasFailed = true;
    throw error;
  };
}

describe.each(VERSIONS)("chatTransport on ai %i", (_, ai) => {
  describe("streams", () => {
    // The oldest LangChain does not mark the result of a tool that has failed.
    it.skipIf(OLDEST).each([true, false])("text, arguments, results and errors, with attach: %s", async (attach) => {
      const { open, hold, isAsLoaded } = chatServer(ai);
      const [called, data, finished] = [[], [], []];
      const tab = await open({
        attach,
        onToolCall: (call) => void called.push(call),
        onData: (part) => data.push(part.data),
        onFinish: ({ message }) => finished.push(...linesOf([message])),
      });
      const [args, result, word] = [hold("}"), hold("look 7"), hold("success,error")];
      void tab.chat.sendMessage({ text: "look:7 fail:1" });
      await tab.shows("streaming", "user: look:7 fail:1", "assistant: look input-streaming");
      await eventually(() => tab.parts()[1].input).toEqual({ amount: 7 });
      args.open();
      await tab.shows("streaming", "user: look:7 fail:1", "assistant: look input-available | fail output-error");
      result.open();
      const reply = "assistant: look output-available | fail output-error | Results";
      await tab.shows("streaming", "user: look:7 fail:1", reply);
      word.open();
      await tab.shows("ready", "user: look:7 fail:1", `${reply} success,error`);
      expect(tab.parts().slice(1, 3)).toMatchObject([
        { type: "tool-look", input: { amount: 7 }, output: { found: 7 } },
        { errorText: "The tool failed." },
      ]);
      expect([called, data, finished]).toEqual([[], [{ looking: 7 }], [`${reply} success,error`]]);
      await isAsLoaded(tab);
    });

    it("reasoning and files, through connect", async () => {
      const { server, open, hold, isAsLoaded } = chatServer(ai);
      const tab = await open({ connection: connect("https://chat.invalid", { fetch: remote(server).fetch }) });
      const see = hold("see");
      void tab.chat.sendMessage({ text: "think", files: FILES, metadata: { at: 1 } });
      await tab.shows("streaming", "user: file | file | file | think", "assistant: Let me");
      see.open();
      await tab.shows("ready", "user: file | file | file | think", "assistant: Let me see | file | Done");
      expect(tab.chat.messages[0]).toMatchObject({ parts: [...FILES, { text: "think" }], metadata: { at: 1 } });
      expect(tab.parts().slice(1, 3)).toEqual([
        { type: "reasoning", text: "Let me see", state: "done" },
        { type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" },
      ]);
      await isAsLoaded(tab);
    });

    it("an agent that is a node of a graph", async () => {
      const graph = (saver, hook) => oneNode(toldAgent(undefined, hook).graph)(saver);
      const { open, hold, isAsLoaded } = chatServer(ai, { graph });
      const tab = await open();
      const word = hold("success");
      void tab.chat.sendMessage({ text: "look:1" });
      await tab.shows("streaming", "user: look:1", "assistant: look output-available | Results");
      word.open();
      await tab.shows("ready", ...LOOKED);
      await isAsLoaded(tab);
    });

    it("only the new words once a step is tried again", async () => {
      const fail = failsOnce("Hi", new TypeError("fetch failed"));
      let tries = 0;
      const hook = (point) => (point === "You" && ++tries === 1 ? "They" : fail(point));
      const { open, hold } = chatServer(ai, { hook });
      const tab = await open();
      const first = hold("Hi");
      void tab.chat.sendMessage({ text: "Hi" });
      await tab.shows("streaming", "user: Hi", "assistant: They said");
      await first.reached;
      const second = hold("Hi");
      first.open();
      await tab.shows("streaming", "user: Hi", "assistant: You said");
      second.open();
      await tab.shows("ready", ...HI);
      const replies = tab.screens.flatMap((messages) => linesOf(messages).slice(1).join());
      expect(replies.filter((text) => !HI[1].startsWith(text) && !"assistant: They said".startsWith(text))).toEqual([]);
    });

    it("with the request's body as the context, and its headers", async () => {
      const graph = oneNode((_, { context }) => ({ messages: [new AIMessage(context.model)] }));
      const { server, open } = chatServer(ai, { graph });
      const direct = remote(server);
      const tokens = [];
      const fetch = (url, init) => (tokens.push(init.headers.get("token")), direct.fetch(url, init));
      const tab = await open({ attach: false, connection: { ...direct, fetch } });
      await tab.chat.sendMessage({ text: "Hi" }, { body: { model: "large" }, headers: { token: "t" } });
      await tab.shows("ready", "user: Hi", "assistant: large");
      expect(new Set(tokens)).toEqual(new Set(["t"]));
    });
  });

  describe("stops", () => {
    it.each(["the tab that sent", "a tab that has rejoined"])("a run from %s, and keeps its words", async (which) => {
      const { open, hold, isAsLoaded, server } = chatServer(ai);
      let tab = await open();
      const word = hold("Hi");
      void tab.chat.sendMessage({ text: "Hi" });
      await tab.shows("streaming", "user: Hi", "assistant: You said");
      if (which !== "the tab that sent") {
        tab.detach();
        tab = await open();
        await tab.shows("streaming", "user: Hi", "assistant: You said");
      }
      await tab.chat.stop();
      await eventually(() => tab.parts("done").length).toBe(1);
      word.open();
      expect(await clientOf(server).runs.list("a/chat")).toMatchObject([{ status: "interrupted" }]);
      await isAsLoaded(tab);
      await tab.chat.sendMessage({ text: "Hi" });
      await tab.shows("ready", "user: Hi", "assistant: You said", ...HI);
    });

    it("a run whose request has had no response yet, before the next message starts", async () => {
      const { open, hold, ran } = chatServer(ai);
      let release;
      const released = new Promise((resolve) => (release = resolve));
      const through = async (url, send) => {
        const response = await send();
        if (url.endsWith("/runs/stream")) await released;
        return response;
      };
      const tab = await open({ through });
      const call = hold("look");
      void tab.chat.sendMessage({ text: "look:1" });
      await call.reached;
      void tab.chat.stop();
      void tab.chat.sendMessage({ parts: [{ type: "text", text: "Hi" }] });
      release();
      await eventually(() => linesOf(tab.chat.messages).slice(-2)).toEqual(HI);
      call.open();
      expect(ran).toEqual([]);
    });

    it.each<[string, (tab) => unknown]>([
      ["an unmount", ({ chat, detach }) => [chat.stop(), detach()]],
      ["a second resume", ({ chat }) => chat.resumeStream()],
    ])("nothing at %s", async (_, leave) => {
      const { open, hold } = chatServer(ai);
      const [first, word] = [await open(), hold("Hi")];
      void first.chat.sendMessage({ text: "Hi" });
      const second = await open();
      await second.shows("streaming", "user: Hi", "assistant: You said");
      void leave(second);
      await (await open()).shows("streaming", "user: Hi", "assistant: You said");
      word.open();
      await first.shows("ready", ...HI);
    });
  });

  describe("edits and regenerates", () => {
    it("any turn, on the branch that is shown", async () => {
      const { open, ran, isAsLoaded } = chatServer(ai);
      const tab = await open();
      const { chat } = tab;
      for (const text of ["Hi", "look:1", "Bye"]) await chat.sendMessage({ text });
      await chat.regenerate();
      await tab.shows("ready", ...HI, ...LOOKED, "user: Bye", "assistant: You said Bye");
      await chat.sendMessage({ text: "So long", messageId: chat.messages[4].id });
      await tab.shows("ready", ...HI, ...LOOKED, "user: So long", "assistant: You said So long");
      expect(ran).toEqual(["look 1"]);
      await chat.regenerate({ messageId: chat.messages[3].id });
      await tab.shows("ready", ...HI, ...LOOKED);
      expect(ran).toEqual(["look 1", "look 1"]);
      await chat.sendMessage({ text: "Ho", messageId: chat.messages[0].id });
      await chat.regenerate();
      await chat.regenerate();
      await tab.shows("ready", "user: Ho", "assistant: You said Ho");
      await isAsLoaded(tab);
    });

    it("an early message of a long chat", async () => {
      const tab = await chatServer(ai).open();
      for (let turn = 0; turn < 18; turn++) await tab.chat.sendMessage({ text: "Hi" });
      await tab.chat.sendMessage({ text: "look:1", messageId: tab.chat.messages[2].id });
      await tab.shows("ready", ...HI, ...LOOKED);
    });

    it("a reply that is still being written", async () => {
      const { open, hold } = chatServer(ai);
      const [tab, word] = [await open(), hold("Hi")];
      void tab.chat.sendMessage({ text: "Hi" });
      await tab.shows("streaming", "user: Hi", "assistant: You said");
      await tab.chat.sendMessage({ text: "look:1", messageId: tab.chat.messages[0].id });
      word.open();
      await tab.shows("ready", ...LOOKED);
    });

    it("at the second try, if the first was refused", async () => {
      const { open, ran } = chatServer(ai);
      let isRefused = false;
      const tab = await open({
        deaf: true,
        through: (_, send) => (isRefused ? new Response("", { status: 401 }) : send()),
      });
      await tab.chat.sendMessage({ text: "look:1" });
      isRefused = true;
      await tab.chat.regenerate();
      expect(tab.chat.status).toBe("error");
      isRefused = false;
      await tab.chat.regenerate();
      await tab.shows("ready", ...LOOKED);
      expect(ran).toEqual(["look 1", "look 1"]);
    });

    it("no turn whose beginning is pruned", async () => {
      const { open, saver, ran } = chatServer(ai);
      const tab = await open();
      await tab.chat.sendMessage({ text: "look:1" });
      await saver.pruneThread("a/chat", { keepLast: 1 });
      await tab.chat.regenerate();
      expect(tab.chat.error.message).toMatch(/no checkpoint from just before this message/);
      await (await open()).shows("ready", ...LOOKED);
      expect(ran).toEqual(["look 1"]);
    });
  });

  describe("runs no tool again", () => {
    it("for a double click on Send or on Regenerate", async () => {
      const { open, ran } = chatServer(ai);
      const tab = await open();
      await Promise.all([1, 2].map(() => tab.chat.sendMessage({ text: "look:1" })));
      await tab.shows("ready", ...LOOKED);
      await Promise.all([1, 2].map(() => tab.chat.regenerate()));
      await tab.shows("ready", ...LOOKED);
      expect(ran).toEqual(["look 1", "look 1"]);
    });

    it("for a message that is sent, stopped and sent in one task, as strict mode does", async () => {
      const { open, ran } = chatServer(ai);
      const tab = await open();
      const send = () => tab.chat.sendMessage({ parts: [{ type: "text", text: "look:1" }] });
      await Promise.all([send(), tab.chat.stop(), send()]);
      await tab.shows("ready", ...LOOKED);
      expect(ran).toEqual(["look 1"]);
    });

    it("when a failed run is retried, also after a reload", async () => {
      const hook = failsOnce("success", new Error("The model is down."));
      const { open, ran, isAsLoaded } = chatServer(ai, { hook, errorMessage: ({ message }) => message });
      const errors = [];
      const first = await open({ onError: (error) => errors.push(error) });
      await first.chat.sendMessage({ text: "look:1" });
      const failed = ["The model is down.", "user: look:1", "assistant: look output-available | Results"];
      await first.shows(...failed);
      const second = await open();
      await second.shows(...failed);
      await second.chat.regenerate();
      for (const tab of [first, second]) await tab.shows("ready", ...LOOKED);
      expect([ran, errors.length]).toEqual([["look 1"], 1]);
      await isAsLoaded(second);
    });

    it("when a failed run is retried in a tab that has not heard of another's retry", async () => {
      const hook = failsOnce("success", new Error("The model is down."));
      const { open, ran } = chatServer(ai, { hook });
      const late = await open({ deaf: true });
      await late.chat.sendMessage({ text: "look:1" });
      expect(late.chat.status).toBe("error");
      await (await open()).chat.regenerate();
      await late.chat.regenerate();
      await late.shows("ready", ...LOOKED);
      expect(ran).toEqual(["look 1"]);
    });

    it("when a token runs out during a reply, and the turn is retried", async () => {
      const { open, ran } = chatServer(ai);
      let isRenewed = false;
      const through = (_, send) => (ran.length === 0 || isRenewed ? send() : new Response("", { status: 401 }));
      const tab = await open({ through, deaf: true });
      await tab.chat.sendMessage({ text: "look:1" });
      await tab.shows("The server answered 401.", ...LOOKED);
      isRenewed = true;
      await tab.chat.regenerate();
      await tab.shows("ready", ...LOOKED);
      expect(ran).toEqual(["look 1"]);
    });

    it.each(["request", "response", "stream"])("when a lost %s is retried", async (lost) => {
      const { open, ran } = chatServer(ai);
      let isDown = false;
      const through = async (url, send) => {
        if (!isDown || !url.endsWith("/runs/stream")) return send();
        const text = lost === "request" ? "" : await (await send()).text();
        if (lost === "stream") return new Response(text.slice(0, text.indexOf("Results")));
        throw new TypeError("fetch failed");
      };
      const tab = await open({ through, deaf: true });
      await tab.chat.sendMessage({ text: "Hi" });
      isDown = true;
      await tab.chat.sendMessage({ text: "look:1" });
      expect(tab.chat.error).toBeInstanceOf(TypeError);
      isDown = false;
      await tab.chat.regenerate();
      await tab.shows("ready", ...HI, ...LOOKED);
      expect(ran).toEqual(["look 1"]);
    });

    it("if sendAutomaticallyWhen always says so", async () => {
      const { open, ran } = chatServer(ai);
      const tab = await open({ sendAutomaticallyWhen: () => true });
      await tab.chat.sendMessage({ text: "look:1" });
      await tab.shows("There is nothing to send: no new message, and no answer.", ...LOOKED);
      expect(ran).toEqual(["look 1"]);
    });
  });

  it("shows what other tabs and updateState do, from before the thread exists", async () => {
    const { open, hold, agent } = chatServer(ai);
    const [first, second, word] = [await open(), await open(), hold("Hi")];
    void first.chat.sendMessage({ text: "Hi" });
    await second.shows("streaming", "user: Hi", "assistant: You said");
    void second.chat.sendMessage({ text: "look:1" });
    word.open();
    for (const tab of [first, second]) await tab.shows("ready", ...HI, ...LOOKED);
    await agent.graph.updateState(THREAD, { messages: [{ type: "human", content: "Later" }] });
    await first.shows("ready", ...HI, ...LOOKED, "user: Later");
  });

  it("keeps a message that was refused, and sends it at a retry", async () => {
    let isOver = false;
    const beforeRun = ({ input }) => {
      if (isOver && JSON.stringify(input).includes("look"))
        throw Object.assign(new Error("No credit."), { status: 402 });
    };
    const { open } = chatServer(ai, { beforeRun });
    const tab = await open();
    await tab.chat.sendMessage({ text: "Hi" });
    isOver = true;
    await tab.chat.sendMessage({ text: "look:1" });
    await tab.shows("No credit.", ...HI, "user: look:1");
    expect(tab.chat.error).toMatchObject({ status: 402 });
    await tab.chat.resumeStream();
    await tab.shows("ready", ...HI, "user: look:1");
    isOver = false;
    await tab.chat.regenerate();
    await tab.shows("ready", ...HI, ...LOOKED);
  });

  it("loads a chat at resumeStream, after that has failed", async () => {
    const { open } = chatServer(ai);
    await (await open()).chat.sendMessage({ text: "Hi" });
    let isDown = true;
    const tab = await open({ deaf: true, through: (_, send) => (isDown ? new Response("", { status: 503 }) : send()) });
    await tab.shows("The server answered 503.");
    isDown = false;
    await tab.chat.resumeStream();
    await tab.shows("ready", ...HI);
  });

  it("reports a chat that cannot be loaded, and a part that cannot be sent", async () => {
    const refused = await chatServer(ai, { authorize: () => false }).open();
    expect(refused.chat.error).toMatchObject({ status: 403 });
    const { chat } = await chatServer(ai).open();
    await chat.sendMessage({ parts: [{ type: "data-weather", data: 1 }] });
    expect(chat.error).toMatchObject({ code: "invalid_argument", message: expect.stringContaining("data-weather") });
  });
});

describe("chatTransport", () => {
  const [[, ai]] = VERSIONS;

  it.each([
    [
      "OpenAI",
      (fetch) => new ChatOpenAI({ model: "gpt-4.1", apiKey: "k", maxRetries: 0, configuration: { fetch } }),
      [
        { image_url: { url: FILES[0].url } },
        { image_url: { url: FILES[1].url } },
        { file: { file_data: FILES[2].url, filename: "c.pdf" } },
      ],
    ],
    [
      "Anthropic",
      (fetch) =>
        new ChatAnthropic({ model: "claude-sonnet-4-5", apiKey: "k", maxRetries: 0, clientOptions: { fetch } }),
      [
        { type: "image", source: { data: "AAAA", media_type: "image/png" } },
        { type: "image", source: { url: FILES[1].url } },
        { type: "document", source: { data: "BBBB", media_type: "application/pdf" } },
      ],
    ],
  ])("sends files in a form that reaches %s", async (_, modelWith, expected) => {
    let sent;
    const model = modelWith(async (_, { body }) => ((sent = JSON.parse(body)), Response.json({}, { status: 400 })));
    const graph = oneNode(async ({ messages }) => ({ messages: [await model.invoke(messages)] }));
    await (await chatServer(ai, { graph }).open()).chat.sendMessage({ files: FILES });
    expect(sent.messages[0].content).toMatchObject(expected);
  });

  it.each([
    [{ content: [{ type: "reasoning", reasoning: "Hm" }] }, { type: "reasoning", text: "Hm" }],
    [{ additional_kwargs: { reasoning_content: "Hm" } }, { type: "reasoning", text: "Hm" }],
    [
      { additional_kwargs: { reasoning: { summary: [{ text: "H" }, { text: "m" }] } } },
      { type: "reasoning", text: "Hm" },
    ],
    [
      { content: [{ type: "image_url", image_url: { url: FILES[0].url } }] },
      { mediaType: "image/png", url: FILES[0].url },
    ],
    [{ content: [{ type: "image_url", image_url: FILES[1].url }] }, { mediaType: "image/*", url: FILES[1].url }],
    [{ content: [{ type: "inlineData", inlineData: { mimeType: "image/png", data: "AAAA" } }] }, { url: FILES[0].url }],
  ])("reads %j", async (fields, part) => {
    const graph = oneNode(() => ({ messages: [new AIMessage({ content: "", ...fields })] }));
    const tab = await chatServer(ai, { graph }).open();
    await tab.chat.sendMessage({ text: "Hi" });
    expect(tab.parts()).toMatchObject([{ type: "step-start" }, part]);
  });

  it("refuses bad arguments", () => {
    const connection = connect("https://chat.invalid");
    expect(() => chatTransport("/api", { assistantId: "agent" })).toThrow(/needs a connection/);
    expect(() => chatTransport(connection)).toThrow(/assistantId is missing/);
    expect(() => chatTransport(connection, { assistantId: "agent" }).attach("id")).toThrow(/what useChat returns/);
  });
});
