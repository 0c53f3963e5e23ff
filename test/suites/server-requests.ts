// Stateless runs, and what the classic run routes refuse.
import { describe, expect, it } from "vitest";
import { allRows } from "../support/backends.js";
import { CHAT_MODES, oneServer, reading, shownBy } from "../support/classic.js";
import type { Harness } from "../support/harness.js";
import { collect, THREAD } from "../support/runs.js";
import { backgroundWork, refusal, serve, transcript, userInput } from "../support/server.js";

const HELLO = ["human: Hello", "ai: You said: Hello"];

export function serverRunRequestsSuite(harness: Harness): void {
  it("keeps the input of a queued run that the application cannot give a context", async () => {
    let isDown = false;
    const context = () => (isDown ? Promise.reject(new Error("The vault is down.")) : {});
    const { waitUntil, settled } = backgroundWork();
    const { client, hold, errors } = serve((await harness.open()).saver(), { context, waitUntil });
    const send = (text) => client.runs.create(THREAD, "agent", { input: userInput(text), ifNotExists: "create" });
    const first = hold("model");
    await send("Hello");
    await first.reached;
    const queued = await send("Queued");
    isDown = true;
    first.open();
    await settled();
    expect([(await client.runs.get(THREAD, queued.run_id)).status, errors.length]).toEqual(["error", 1]);
    isDown = false;
    const state = await client.runs.wait(THREAD, "agent", { input: userInput("Again") });
    expect(transcript(state)).toEqual([...HELLO, "human: Queued", "human: Again", "ai: You said: Again"]);
  });

  it("refuses an update of the state in which the graph knows no field", async () => {
    const { client } = serve((await harness.open()).saver());
    await client.runs.wait(THREAD, "agent", { input: userInput("Hello"), ifNotExists: "create" });
    const refused = await refusal(client.threads.updateState(THREAD, { values: { mesages: [] } }));
    expect(refused).toMatchObject({ status: 422, message: expect.stringContaining("mesages") });
  });

  describe("a stateless run", () => {
    it("streams, waits, pauses and fails without a row in the store", async () => {
      const seen = [];
      const hook = (point, { context }) => point === "model" && seen.push(context);
      const { runs, store } = await oneServer(harness, { hook, context: { key: "server" } });
      const context = { key: "client", user: "ada" };
      const frames = await collect(
        runs.stream(null, "agent", { input: userInput("Hello"), streamMode: CHAT_MODES, context }),
      );
      expect(frames.map(({ event }) => event).join(" ")).toBe("metadata values messages messages messages values end");
      expect(seen).toEqual([{ key: "server", user: "ada" }]);
      const wait = (text) => runs.wait(null, "agent", { input: userInput(text) });
      expect(transcript(await wait("Hello"))).toEqual(HELLO);
      expect((await wait("research it?")).__interrupt__).toMatchObject([{ value: { question: "Search?" } }]);
      await expect(wait("fail")).rejects.toThrow("The model failed.");
      expect(await allRows(store.backend())).toEqual([]);
    });

    it("is retried after a transient error", async () => {
      let failures = 0;
      const hook = (point) => point === "Hello" && failures++ < 2 && Promise.reject(new TypeError("fetch failed"));
      const { runs } = await oneServer(harness, { hook, retry: { initialDelayMs: 1, maxAttempts: 3 } });
      const frames = await collect(runs.stream(null, "agent", { input: userInput("Hello"), streamMode: CHAT_MODES }));
      expect((await shownBy(frames)).at(-1)).toEqual(HELLO);
      failures = -1;
      await expect(runs.wait(null, "agent", { input: userInput("Hello") })).rejects.toThrow("fetch failed");
    });

    it.each([
      ["continue", true],
      ["cancel", false],
    ])("obeys on_disconnect: %s, and is never stored", async (onDisconnect, finishes) => {
      const points = [];
      const { waitUntil, settled } = backgroundWork();
      const chat = await oneServer(harness, {
        hook: (point) => points.push(point),
        waitUntil,
      });
      const gate = chat.hold("two");
      const left = new AbortController();
      const payload = { input: userInput("one two three"), streamMode: CHAT_MODES, onDisconnect, signal: left.signal };
      await reading(chat.runs.stream(null, "agent", payload)).until("one");
      // This is also what a crash would leave.
      expect(await allRows(chat.store.backend())).toEqual([]);
      left.abort();
      gate.open();
      await settled();
      expect(points.includes("three")).toBe(finishes);
      expect([await allRows(chat.store.backend()), chat.errors]).toEqual([[], []]);
    });
  });

  it("fails a run whose input a reducer refuses for the state that it finds, and keeps none of it", async () => {
    const chat = await oneServer(harness);
    await chat.wait("Hello");
    const before = await chat.client.threads.getHistory(THREAD);
    await expect(chat.wait(null, { input: { messages: [{ type: "remove", id: "gone" }] } })).rejects.toThrow("gone");
    expect(await chat.client.threads.getHistory(THREAD)).toEqual(before);
    expect(await chat.statuses()).toEqual(["success", "error"]);
  });

  it("fails the live and the queued run of a thread that is deleted", async () => {
    const chat = await oneServer(harness);
    const { runId, open } = await chat.startUntil("one two", "two");
    const ids = [runId, await chat.start("Queued")];
    const joins = await Promise.all(ids.map((id) => chat.request("GET", `/threads/${THREAD}/runs/${id}/join`)));
    await chat.client.threads.delete(THREAD);
    open();
    for (const response of joins) expect((await response.json()).__error__.message).toContain("deleted");
  });

  it("refuses a bad request by name, and changes nothing", async () => {
    const chat = await oneServer(harness);
    const runId = await chat.start("Hello");
    await chat.runs.join(THREAD, runId);
    const before = await chat.client.threads.getHistory(THREAD);
    const [runs, run] = [`/threads/${THREAD}/runs`, `/threads/${THREAD}/runs/${runId}`];
    const body = (more) => ({ assistant_id: "agent", input: userInput("Bad"), ...more });
    const options = [
      [422, "webhook", { webhook: "/hook" }],
      [422, "after_seconds", { after_seconds: -5 }],
      [422, "feedback_keys", { feedback_keys: ["score"] }],
      [422, "langsmith_tracer", { langsmith_tracer: { project_name: "x" } }],
      [422, "checkpoint_during", { checkpoint_during: false }],
      [422, "surprise", { surprise: 1 }],
      [422, "gossip", { stream_mode: ["values", "gossip"] }],
      [422, "multitask_strategy", { multitask_strategy: "merge" }],
      [422, "on_disconnect", { on_disconnect: "pause" }],
      [422, "__pregel_checkpointer", { config: { configurable: { __pregel_checkpointer: {} } } }],
      [422, "nowhere", { input: null, command: { goto: ["model", "nowhere"] } }],
      [404, "nobody", { assistant_id: "nobody" }],
    ];
    const requests = [
      ...[runs, `${runs}/stream`, `${runs}/wait`, "/runs/stream", "/runs/wait"].flatMap((path) =>
        options.map(([status, cause, more]) => [status, cause, "POST", path, body(more)]),
      ),
      [422, "on_completion", "POST", runs, body({ on_completion: "delete" })],
      [422, "on_completion", "POST", "/runs/wait", body({ on_completion: "keep" })],
      [422, "stream_resumable", "POST", "/runs/stream", body({ stream_resumable: true })],
      [422, "command.resume", "POST", "/runs/wait", body({ command: { resume: 1 } })],
      [422, "input", "POST", "/runs/wait", body({ input: null })],
      [422, "checkpoint", "POST", runs, body({ checkpoint_id: "1f000000-0000-6000-8000-000000000000" })],
      [409, "interrupt", "POST", runs, body({ input: null, command: { resume: 1 } })],
      [404, "absent", "POST", "/threads/absent/runs", body()],
      [404, "absent", "GET", "/threads/absent/runs"],
      [404, "absent", "POST", `/threads/absent/runs/${runId}/cancel`],
      ...["", "/stream", "/join"].map((end) => [404, "absent", "GET", `${runs}/absent${end}`]),
      [404, "absent", "POST", `${runs}/absent/cancel`],
      [422, "action", "POST", `${run}/cancel?action=pause`],
      [422, "reason", "POST", `${run}/cancel?reason=taken`],
      [422, "limit", "GET", `${runs}?limit=1001`],
      [422, "stream_mode", "GET", `${run}/stream?stream_mode=gossip`],
      [422, "Last-Event-ID", "GET", `${run}/stream`, undefined, { "Last-Event-ID": "7" }],
      [422, "on_completion", "POST", "/runs", body({ on_completion: "delete" })],
      [422, "schedule", "POST", `${runs}/crons`, body()],
      [404, "/runs/streams", "POST", "/runs/streams", body()],
    ];
    for (const [status, cause, ...request] of requests) {
      const response = await chat.request(...request);
      const found = [response.status, await response.text()];
      expect.soft(found, JSON.stringify(request)).toEqual([status, expect.stringContaining(cause)]);
    }
    expect(await chat.client.threads.getHistory(THREAD)).toEqual(before);
    expect([await chat.statuses(), chat.errors]).toEqual([["success"], []]);
    expect(await chat.store.saver().getThread("absent")).toBeUndefined();
  });
}
