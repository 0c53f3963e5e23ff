// A request that is sent again, because its response was lost, starts no second run.
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { CONTROLLERS, mount } from "../support/protocol.js";
import { THREAD } from "../support/runs.js";
import { clientOf, refusal, serve, transcript, userInput } from "../support/server.js";

const RUNS = `/threads/${THREAD}/runs`;
const withId = (content, id = "m1") => ({ messages: [{ type: "human", content, id }] });
const turn = (text) => [`human: ${text}`, `ai: You said: ${text}`];

export function serverRepeatsSuite(harness: Harness): void {
  async function setUp(options = {}) {
    const store = await harness.open();
    const calls = { models: 0, admitted: 0 };
    const open = () =>
      serve(store.saver(), {
        hook: (point) => point === "model" && calls.models++,
        beforeRun: () => calls.admitted++,
        ...options,
      });
    const served = open();
    const { runs, threads } = served.client;
    await threads.create({ threadId: THREAD });
    const said = async () => transcript((await threads.getState(THREAD)).values);
    return { ...served, runs, threads, open, calls, said };
  }

  it.each([
    {
      messages: [
        { type: "system", content: "Be brief.", id: "s" },
        { type: "human", content: "More" },
      ],
    },
    { messages: [{ type: "human", content: "Hello", id: "m1" }, "More"] },
    { messages: "More", document: { id: "d", content: "Text" } },
  ])("runs %j each time, since its last message has no id", async (input) => {
    const { runs, calls } = await setUp();
    for (let i = 0; i < 2; i++) await runs.wait(THREAD, "agent", { input });
    expect(calls.models).toBe(2);
  });

  it.each([{ interrupt_before: ["model"] }, { metadata: { n: 2 } }, { multitask_strategy: "reject" }])(
    "refuses a key that comes again with %j",
    async (more) => {
      const { request } = await setUp();
      const send = (body) =>
        request(
          "POST",
          `${RUNS}/wait`,
          { assistant_id: "agent", input: userInput("hi"), ...body },
          { "Idempotency-Key": "k" },
        );
      await (await send({})).text();
      expect((await send(more)).status).toBe(422);
    },
  );

  it.each([
    ["/runs", 1],
    ["/runs/wait", 1],
    ["/runs/stream", 1],
    ["/runs/batch", 2],
  ])("knows a key at %s", async (path, count) => {
    const { request, calls, threads, runs } = await setUp();
    const run = { assistant_id: "agent", input: userInput("hi") };
    for (const key of ["a", "a", "b"]) {
      const response = await request("POST", path, count > 1 ? [run, run] : run, { "Idempotency-Key": key });
      expect([response.status, await response.text()]).toEqual([200, expect.not.stringContaining("error")]);
    }
    for (const { thread_id } of await threads.search())
      for (const { run_id } of await runs.list(thread_id)) await runs.join(thread_id, run_id);
    expect(calls).toEqual({ models: 2 * count, admitted: 2 * count });
  });

  describe.each([
    ["a message id", { input: withId("one two") }, {}],
    ["an Idempotency-Key", { input: userInput("one two") }, { "Idempotency-Key": "k1" }],
  ])("with %s", (_, body, headers) => {
    const send = async ({ request }, more = {}, path = RUNS) =>
      (await request("POST", path, { assistant_id: "agent", ...body, ...more }, headers)).json();

    it.each(["enqueue", "reject", "interrupt", "rollback"])(
      "gives the run that is under way (%s)",
      async (multitask_strategy) => {
        const chat = await setUp();
        const held = chat.hold("two");
        const { run_id } = await send(chat, { multitask_strategy });
        await held.reached;
        expect(await send(chat.open(), { multitask_strategy })).toMatchObject({ run_id, status: "running" });
        held.open();
        await chat.runs.join(THREAD, run_id);
        expect([await chat.said(), chat.calls]).toEqual([turn("one two"), { models: 1, admitted: 1 }]);
      },
    );

    it("gives the result of a run that has ended, also after later turns", async () => {
      const chat = await setUp();
      await send(chat, {}, `${RUNS}/wait`);
      await chat.runs.wait(THREAD, "agent", { input: withId("Later", "m2") });
      expect(transcript(await send(chat.open(), {}, `${RUNS}/wait`))).toEqual(turn("one two"));
      expect(chat.calls.models).toBe(2);
    });

    it.each(["enqueue", "reject", "interrupt"])(
      "starts one run for copies that arrive at once (%s)",
      async (multitask_strategy) => {
        const chat = await setUp();
        const replies = await Promise.all([chat, chat, chat.open()].map((each) => send(each, { multitask_strategy })));
        expect(new Set(replies.map(({ run_id }) => run_id)).size).toBe(1);
        await chat.runs.join(THREAD, replies[0].run_id);
        expect([await chat.said(), (await chat.runs.list(THREAD)).length]).toEqual([turn("one two"), 1]);
      },
    );
  });

  it("gives a repeated answer its run by its key, and refuses that key for another request", async () => {
    const { runs, request } = await setUp();
    await runs.wait(THREAD, "agent", { input: userInput("pay") });
    const answer = (resume) =>
      request("POST", `${RUNS}/wait`, { assistant_id: "agent", command: { resume } }, { "Idempotency-Key": "k" });
    for (let i = 0; i < 2; i++) expect(transcript(await (await answer("yes")).json()).at(-1)).toBe("ai: Result: yes");
    expect(await refusal(answer("no"))).toMatchObject({
      status: 422,
      message: expect.stringContaining("Idempotency-Key"),
    });
  });

  it("runs a message again that is edited, retried after a failure, or sent after its removal", async () => {
    const { runs, threads, calls } = await setUp();
    const send = (text, id?) => runs.wait(THREAD, "agent", { input: withId(text, id), raiseError: false });
    for (const text of ["fail", "fail", "Edited"]) await send(text);
    await threads.updateState(THREAD, {
      values: { messages: [{ type: "remove", id: "m1", content: "" }] },
      asNode: "model",
    });
    await send("Edited");
    expect(calls.models).toBe(4);
  });

  it("regenerates each time that a message is sent from an earlier checkpoint", async () => {
    const { runs, threads, calls } = await setUp();
    await runs.wait(THREAD, "agent", { input: userInput("Hello") });
    const { checkpoint } = await threads.getState(THREAD);
    await runs.wait(THREAD, "agent", { input: withId("Again") });
    for (let i = 0; i < 2; i++) await runs.wait(THREAD, "agent", { input: withId("Again"), checkpoint });
    expect(calls.models).toBe(4);
  });

  it("shows one reply in a hook whose command is sent twice", async () => {
    const { server, calls } = await setUp();
    const fetch = async (url, init) => {
      if (String(url).endsWith("/commands")) await server.connection.fetch(url, init);
      return server.connection.fetch(url, init);
    };
    const { chat, shows } = await mount(CONTROLLERS["SDK 1.11"], clientOf(server), fetch, THREAD);
    await chat.submit(userInput("Hello"));
    await shows(false, ...turn("Hello"));
    expect(calls.models).toBe(1);
  });
}
