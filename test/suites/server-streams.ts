// The classic run routes on one server: stream modes, commands, forks and rejoining.
import { describe, expect, it } from "vitest";
import { CHAT_MODES, chatServer, oneServer, reading, shownBy, tokensOf } from "../support/classic.js";
import type { Harness } from "../support/harness.js";
import { keepingLogs } from "../support/readers.js";
import { collect, THREAD } from "../support/runs.js";
import { backgroundWork, clientOf, transcript } from "../support/server.js";

const HELLO = ["human: Hello", "ai: You said: Hello"];
const dataOf = (frames, name) => frames.filter(({ event }) => event === name).map(({ data }) => data);
const withIds = (frames) => frames.filter(({ event }) => event !== "metadata");

export function serverStreamsSuite(harness: Harness): void {
  describe("a run", () => {
    it("streams its id, its tokens, its values and its end, and leaves a record", async () => {
      const chat = await oneServer(harness);
      let created;
      const frames = await collect(
        chat.stream("Hello", { metadata: { topic: "x" }, onRunCreated: (run) => (created = run) }),
      );
      const { run_id } = created;
      expect(created.thread_id).toBe(THREAD);
      expect(frames.map(({ event }) => event).join(" ")).toBe("metadata values messages messages messages values end");
      expect([frames[0].data, frames.at(-1).data]).toEqual([
        { run_id, attempt: 1 },
        { run_id, status: "success" },
      ]);
      expect(tokensOf(frames)).toBe("You said: Hello");
      expect((await shownBy(frames)).at(-1)).toEqual(HELLO);
      expect(await chat.runs.get(THREAD, run_id)).toMatchObject({
        run_id,
        thread_id: THREAD,
        assistant_id: "agent",
        status: "success",
        metadata: { topic: "x" },
        multitask_strategy: "enqueue",
      });
      expect(chat.errors).toEqual([]);
    });

    it("is waited for, joined, and listed by page, status and field", async () => {
      const chat = await oneServer(harness);
      expect(transcript(await chat.wait("Hello"))).toEqual(HELLO);
      await expect(chat.wait("fail")).rejects.toThrow("Error: The model failed.");
      const last = await chat.start("Bye");
      expect(transcript(await chat.runs.join(THREAD, last)).at(-1)).toBe("ai: You said: Bye");
      expect(await chat.statuses()).toEqual(["success", "error", "success"]);
      expect(await chat.runs.list(THREAD, { limit: 1, select: ["run_id"] })).toEqual([{ run_id: last }]);
      expect(await chat.runs.list(THREAD, { offset: 1, limit: 1, select: ["status"] })).toEqual([{ status: "error" }]);
      const [failed, ...others] = await chat.runs.list(THREAD, { status: "error" });
      expect(others).toEqual([]);
      expect(await chat.runs.join(THREAD, failed.run_id)).toEqual({
        __error__: { error: "Error", message: "The model failed." },
      });
    });

    it("names itself and where to rejoin it, below the base path", async () => {
      const chat = await oneServer(harness, { basePath: "/api" });
      const body = { assistant_id: "agent", input: { messages: "Hello" }, if_not_exists: "create" };
      const response = await chat.request("POST", "/threads/a%2Fb%20c/runs/stream", body);
      await response.text();
      const [{ run_id }] = await chat.runs.list("a/b c");
      expect(response.headers.get("Content-Location")).toBe(`/threads/a%2Fb%20c/runs/${run_id}`);
      expect(await (await chat.request("GET", response.headers.get("Location"))).text()).toContain("You said: Hello");
    });

    it("ends with the saved state and its error when it fails", async () => {
      const chat = await oneServer(harness, {
        hook: (point) => point === "Hello" && Promise.reject(new RangeError("No.")),
      });
      const frames = await collect(chat.stream("Hello"));
      expect(frames.slice(-3).map(({ event }) => event)).toEqual(["values", "error", "end"]);
      expect(frames.slice(-2).map(({ data }) => data)).toMatchObject([
        { error: "RangeError", message: "No." },
        { status: "error" },
      ]);
      expect(transcript(frames.at(-3).data)).toEqual(await chat.saved());
    });

    it("takes back the text of an attempt that hit a transient error", async () => {
      let failures = 0;
      const hook = (point) => point === "Hello" && failures++ === 0 && Promise.reject(new TypeError("fetch failed"));
      const chat = await oneServer(harness, { hook, retry: { initialDelayMs: 1 } });
      const frames = await collect(chat.stream("Hello"));
      expect(dataOf(frames, "metadata").map(({ attempt }) => attempt)).toEqual([1, 2]);
      const shown = await shownBy(frames);
      for (const lines of shown) expect(HELLO.join("\n").startsWith(lines.join("\n")), lines.join("\n")).toBe(true);
      expect(shown.at(-1)).toEqual(HELLO);
    });

    it("stays a stream of events whatever the text", async () => {
      const chat = await oneServer(harness);
      const text = 'a\n\nevent: error\ndata: {"x":1}\r\nid: 7\u2028 \ud83d\ude00';
      expect(tokensOf(await collect(chat.stream(text)))).toBe(`You said: ${text}`);
    });
  });

  describe("the stream modes", () => {
    const ALL = [
      "values",
      "updates",
      "messages",
      "messages-tuple",
      "custom",
      "debug",
      "tasks",
      "checkpoints",
      "events",
    ];

    it("are sent only when asked for", async () => {
      const chat = await oneServer(harness);
      for (const mode of ALL) {
        const events = new Set((await collect(chat.stream("Hello", { streamMode: mode }))).map(({ event }) => event));
        const own = {
          messages: ["messages/complete", "messages/metadata", "messages/partial"],
          "messages-tuple": ["messages"],
        };
        expect([...events]).toEqual(["metadata", ...(own[mode] ?? [mode]), "end"]);
      }
    });

    it("read the same from another server, and show nothing private", async () => {
      const store = await harness.open();
      const chat = chatServer(keepingLogs(store), { context: { key: "hunter2" } });
      const { runId, open } = await chat.startUntil("Hello", "Hello", { streamMode: ALL, streamSubgraphs: true });
      const [here, there] = [chat, chatServer(store.saver())].map((one) => reading(one.runs.joinStream(THREAD, runId)));
      await there.until("You said:");
      open();
      expect(await there.done).toEqual(await here.done);
      expect(dataOf(here.frames, "messages/partial").map(([{ content }]) => content)).toEqual([
        "You",
        "You said:",
        "You said: Hello",
      ]);
      expect(dataOf(here.frames, "custom")).toEqual([{ replying: true }]);
      expect(JSON.stringify(here.frames)).not.toMatch(/hunter2|"__(?!start__)\w+":|"lc":/);
    });

    it("name a subgraph's events by its namespace", async () => {
      const chat = await oneServer(harness);
      const names = async (streamSubgraphs) => {
        const frames = await collect(chat.stream("research it", { streamMode: "updates", streamSubgraphs }));
        return frames.slice(1, -1).map(({ event, data }) => `${event.replace(/:[\w-]+/, "")} ${Object.keys(data)[0]}`);
      };
      expect(await names(true)).toEqual(["updates|research search", "updates research"]);
      expect(await names(false)).toEqual(["updates research"]);
    });
  });

  describe("a command", () => {
    it.each(["bare", "by id"])("answers an interrupt %s, once", async (how) => {
      const chat = await oneServer(harness);
      const [interrupt] = dataOf(await collect(chat.stream("pay")), "values").at(-1).__interrupt__;
      expect(interrupt.value).toEqual({ question: "Pay 20?" });
      const command = { resume: how === "bare" ? false : { [interrupt.id]: false } };
      expect(transcript(await chat.wait(null, { command })).at(-1)).toBe("ai: Result: false");
      await expect(chat.wait(null, { command })).rejects.toMatchObject({ status: 409 });
      expect(await chat.statuses()).toEqual(["success", "success"]);
    });

    it("answers an interrupt in a subgraph", async () => {
      const chat = await oneServer(harness);
      const paused = await chat.wait("research it?");
      expect(paused).toMatchObject({
        messages: [{ content: "research it?" }],
        __interrupt__: [{ value: { question: "Search?" } }],
      });
      expect(transcript(await chat.wait(null, { command: { resume: "yes" } })).at(-1)).toBe("ai: Found: research it?");
    });

    it("takes an answer with no id only at the checkpoint of the open interrupt", async () => {
      const chat = await oneServer(harness);
      const answerAt = (checkpoint) => chat.wait(null, { command: { resume: "yes" }, checkpoint });
      await chat.wait("research this?");
      const earlier = await chat.client.threads.getState(THREAD);
      await chat.wait("research that?");
      for (const stale of [earlier.checkpoint, { checkpoint_id: "unknown" }])
        await expect(answerAt(stale)).rejects.toMatchObject({ status: 409 });
      const { checkpoint } = await chat.client.threads.getState(THREAD);
      expect(transcript(await answerAt(checkpoint)).at(-1)).toBe("ai: Found: research that?");

      await chat.wait("research more?");
      const { tasks } = await chat.client.threads.getState(THREAD, undefined, { subgraphs: true });
      expect(transcript(await answerAt(tasks[0].state.checkpoint)).at(-1)).toBe("ai: Found: research more?");
    });

    it("updates the state and goes to a node", async () => {
      const chat = await oneServer(harness);
      await chat.wait("Hello");
      const command = { update: { messages: [{ type: "human", content: "More" }] }, goto: "model" };
      expect(transcript(await chat.wait(null, { command }))).toEqual([...HELLO, "human: More", "ai: You said: More"]);
      const goto = { node: "model", input: { messages: [{ type: "human", text: "Sent", content: "Sent" }] } };
      expect(transcript(await chat.wait(null, { command: { goto } })).at(-1)).toBe("ai: You said: Sent");
    });

    it("is not needed to pass a breakpoint", async () => {
      const chat = await oneServer(harness);
      expect(transcript(await chat.wait("Hello", { interruptBefore: ["model"] }))).toEqual(["human: Hello"]);
      expect(transcript(await chat.wait(null))).toEqual(HELLO);
    });
  });

  it("forks to edit a message and to regenerate a reply", async () => {
    const chat = await oneServer(harness);
    await chat.wait("Hello");
    const { checkpoint } = await chat.client.threads.getState(THREAD);
    await chat.wait("Two");
    const edited = await chat.wait("Other", { checkpoint });
    expect(transcript(edited)).toEqual([...HELLO, "human: Other", "ai: You said: Other"]);
    const { parent_checkpoint } = await chat.client.threads.getState(THREAD);
    const again = await chat.wait(null, { checkpointId: parent_checkpoint.checkpoint_id });
    expect(transcript(again)).toEqual(transcript(edited));
    expect(again.messages.at(-1).id).not.toBe(edited.messages.at(-1).id);
    expect(await chat.saved()).toEqual(transcript(edited));
  });

  describe("rejoining", () => {
    it("gives the rest after any frame, with no gap and no repeat, on any server", async () => {
      const store = await harness.open();
      const chat = chatServer(keepingLogs(store));
      const streamMode = ["values", "messages", "messages-tuple"];
      const { runId, open } = await chat.startUntil("one two", "two", { streamMode });
      const whole = reading(chat.join(runId, { streamMode, lastEventId: "-1" }));
      await whole.until("one");
      const other = chatServer(store.saver());
      const rests = withIds(whole.frames).flatMap(({ id }, i) =>
        [chat, other].map((server) => [i + 1, reading(server.join(runId, { streamMode, lastEventId: id }))]),
      );
      const probe = reading(other.join(runId));
      await probe.until("one");
      open();
      const frames = withIds(await whole.done);
      expect(new Set(frames.map(({ id }) => id)).size).toBe(frames.length);
      for (const [from, rest] of rests) expect(await rest.done).toEqual(frames.slice(from));
      await probe.done;
    });

    it("is done by the Client itself when the connection drops", async () => {
      const chat = await oneServer(harness);
      const { callerOptions } = chat.server.connection;
      const real = callerOptions.fetch;
      let drops = 0;
      const fetch = async (url, init) => {
        const response = await real(url, init);
        const reader = response.body.getReader();
        let left = 2;
        const pull = async (controller) => {
          const { done, value } = await reader.read();
          if (done) return controller.close();
          if (left-- > 0) return controller.enqueue(value);
          // An error discards what the client has not decoded yet.
          await new Promise((resolve) => setTimeout(resolve, 5));
          drops++;
          await reader.cancel();
          controller.error(new TypeError("terminated"));
        };
        return new Response(new ReadableStream({ pull }), response);
      };
      const { runs } = clientOf({ connection: { ...chat.server.connection, callerOptions: { fetch } } });
      const payload = {
        input: { messages: "one two" },
        ifNotExists: "create",
        streamMode: CHAT_MODES,
        reconnectDelayMs: () => 0,
      };
      const gate = chat.hold("two");
      const stream = reading(runs.stream(THREAD, "agent", payload));
      await stream.until("one");
      gate.open();
      expect((await shownBy(await stream.done)).at(-1)).toEqual(["human: one two", "ai: You said: one two"]);
      expect("You said: one two").toContain(tokensOf(stream.frames));
      expect(drops).toBeGreaterThan(1);
    });

    it("gives the saved state and the open interrupts once the log is gone", async () => {
      const store = await harness.open();
      const { waitUntil, settled } = backgroundWork();
      const runId = await chatServer(store.saver(), { waitUntil }).start("pay");
      // No other server exists yet, so this one runs it and deletes its log.
      await settled();
      const chat = chatServer(store.saver());
      expect(await chat.statusOf(runId)).toBe("success");
      const frames = await collect(chat.join(runId, { lastEventId: "-1" }));
      expect(frames.map(({ event }) => event)).toEqual(["metadata", "values", "values", "end"]);
      expect(transcript(frames[1].data)).toEqual(await chat.saved());
      expect(frames[2].data).toMatchObject({ __interrupt__: [{ value: { question: "Pay 20?" } }] });
    });

    it("shows the text and the values of a run that protocol v2 started", async () => {
      const chat = await oneServer(harness);
      const gate = chat.hold("Hello");
      const params = { assistant_id: "agent", input: { messages: "Hello" } };
      const response = await chat.request("POST", `/threads/${THREAD}/commands`, {
        id: 1,
        method: "run.start",
        params,
      });
      const { run_id } = (await response.json()).result;
      const plain = reading(chat.runs.joinStream(THREAD, run_id));
      const more = reading(chat.join(run_id, { streamMode: ["updates", "custom"] }));
      await plain.until("You said:");
      expect((await shownBy(plain.frames)).at(-1)).toEqual(["human: Hello", "ai: You said:"]);
      gate.open();
      expect((await shownBy(await plain.done)).at(-1)).toEqual(HELLO);
      expect(dataOf(await more.done, "custom")).toEqual([{ replying: true }]);
      expect(transcript(dataOf(more.frames, "updates")[0].model)).toEqual([HELLO[1]]);
    });
  });
}
