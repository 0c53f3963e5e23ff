// What `useStream` of @langchain/react shows, by way of its controller. test/e2e/server has the hook itself.
import { describe, expect, it } from "vitest";
import type { Harness } from "../support/harness.js";
import { MeteredModel } from "../support/metered-model.js";
import { CONTROLLERS, eventually, mount, wire } from "../support/protocol.js";
import { pause } from "../support/runs.js";
import { clientOf, serve, transcript, userInput } from "../support/server.js";

const turn = (text: string, said = text) => [`human: ${text}`, `ai: You said: ${said}`];

/** A fetch whose event streams can be broken, and which then fails until it is mended. */
function breakable(fetch) {
  let line = new AbortController();
  let mended = Promise.resolve();
  return {
    fetch: async (url, init) => {
      await mended;
      return fetch(url, { ...init, signal: AbortSignal.any([line.signal, ...(init?.signal ? [init.signal] : [])]) });
    },
    cut() {
      line.abort(new TypeError("fetch failed"));
      line = new AbortController();
      let mend: () => void;
      mended = new Promise((resolve) => (mend = resolve));
      return mend;
    },
  };
}

/** A fetch whose event streams wait while a command is unanswered. */
function answersFirst(fetch) {
  let answered = Promise.resolve();
  return async (url, init) => {
    const sent = fetch(url, init);
    if (String(url).endsWith("/commands")) {
      answered = sent
        .then((response) => response.clone().text())
        .then(
          () => pause(20),
          () => {},
        );
      return sent;
    }
    const response = await sent;
    const transform = async (chunk, controller) => (await answered, controller.enqueue(chunk));
    return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
  };
}

export function serverHookSuite(harness: Harness): void {
  describe.each(Object.entries(CONTROLLERS))("%s", (_, Controller) => {
    async function setUp(options = {}, carry = (fetch) => fetch) {
      const served = serve((await harness.open()).saver(), options);
      const { connection } = served.server;
      const line = breakable(carry(connection.fetch));
      const open = () => mount(Controller, clientOf(served.server), line.fetch);
      /** Resolves when a new reader gets only the saved state of the last run. */
      const logGone = () =>
        eventually(async () => {
          const stream = await wire(connection).listen();
          await stream.ended();
          expect(stream.text()).toBe("");
        });
      return { ...served, ...(await open()), open, line, logGone };
    }

    /** A hook that fails once, with a transient error, before the word "two". */
    function failsOnce() {
      let failures = 0;
      return (point: string) => {
        if (point === "two" && failures++ === 0) throw new TypeError("fetch failed");
      };
    }

    it("drops the words of an attempt that was retried", async () => {
      const { chat, shows, hold } = await setUp({ hook: failsOnce(), retry: { initialDelayMs: 50 } });
      const gate = hold("three");
      void chat.submit(userInput("one two three"));
      await shows(true, ...turn("one two three", "one two"));
      gate.open();
      await shows(false, ...turn("one two three"));
    });

    it("drops the words of a model whose error its node has caught", async () => {
      const broken = new MeteredModel("small", () => Promise.reject(new Error("Overloaded.")));
      const { chat, shows } = await setUp({
        hook: (point, config) => point === "model" && broken.invoke("Hi", config).catch(() => {}),
      });
      void chat.submit(userInput("one two"));
      await shows(false, ...turn("one two"));
    });

    describe("under a node's own retryPolicy", () => {
      const modelOptions = { retryPolicy: { initialInterval: 1, jitter: false, logWarning: false } };

      it("shows only the saved reply", async () => {
        const { chat, shows } = await setUp({ hook: failsOnce(), modelOptions });
        void chat.submit(userInput("one two three"));
        await shows(false, ...turn("one two three"));
      });

      it("keeps only the last attempt's words after Stop", async () => {
        const { chat, shows, hold, client } = await setUp({ hook: failsOnce(), modelOptions });
        const gate = hold("three");
        void chat.submit(userInput("one two three"));
        await gate.reached;
        await eventually(() => expect(transcript(chat.rootStore.getSnapshot())).toContain("ai: You said: one two"));
        await client.runs.cancelMany({ threadId: "t", status: "all" });
        gate.open();
        await shows(false, ...turn("one two three", "one two"));
        expect(transcript((await client.threads.getState("t")).values)).toEqual(turn("one two three", "one two"));
      });
    });

    it.each([
      ["ends", () => undefined],
      ["is retried", failsOnce],
    ])("catches up with a run that %s while the connection is down", async (_, hook) => {
      const { chat, shows, hold, line, client } = await setUp({ hook: hook(), retry: { initialDelayMs: 1 } });
      const gate = hold("one");
      void chat.submit(userInput("one two"));
      await shows(true, "human: one two", "ai: You said:");
      const mend = line.cut();
      gate.open();
      await client.runs.join("t", (await client.runs.list("t"))[0].run_id);
      // Longer than the store keeps a finished run's events, as a rule.
      await pause(harness.name.includes("D1") ? 3500 : 2000);
      mend();
      await shows(false, ...turn("one two"));
    });

    it("shows a stopped reply as it was saved", async () => {
      const { chat, shows, now, hold } = await setUp();
      hold("two");
      void chat.submit(userInput("one two"));
      await shows(true, ...turn("one two", "one"));
      await chat.stop();
      await eventually(() => expect(now().messages[1]?.response_metadata.stopped).toBe(true));
      await chat.submit(userInput("again"));
      await shows(false, ...turn("one two", "one"), ...turn("again"));
    });

    it("keeps the words of a run that failed", async () => {
      const hook = (point) => point === "two" && Promise.reject(new Error("No more words."));
      const { chat, now } = await setUp({ hook });
      await chat.submit(userInput("one two"));
      await eventually(() =>
        expect([now().error.message, transcript(now())]).toEqual([
          "No more words.",
          ["human: one two", "ai: You said: one"],
        ]),
      );
    });

    it.each([
      ["interrupt", turn("one two", "one")],
      ["rollback", []],
    ])("stays busy when input with the strategy %s replaces a run", async (multitaskStrategy, kept) => {
      // The newer SDK ignores the start of a run that overtakes the answer to its command.
      const { chat, shows, hold } = await setUp({}, Controller === CONTROLLERS["SDK 1.17"] ? answersFirst : undefined);
      hold("two");
      const gate = hold("four");
      void chat.submit(userInput("one two"));
      await shows(true, ...turn("one two", "one"));
      void chat.submit(userInput("three four"), { multitaskStrategy });
      await shows(true, ...kept, ...turn("three four", "three"));
      gate.open();
      await shows(false, ...kept, ...turn("three four"));
    });

    it.each([false, true])("reloads at an interrupt without a flicker, and finishes (log gone: %s)", async (late) => {
      const { chat, client, open, logGone } = await setUp();
      await chat.submit(userInput("first"));
      await chat.submit(userInput("pay"));
      // The slower of the hook's streams can end this submit with the end of the first run.
      await eventually(async () => expect((await client.threads.get("t")).status).toBe("interrupted"));
      await chat.dispose();
      if (late) await logGone();
      const again = await open();
      const before = [...turn("first"), "human: pay", "ai: "];
      await eventually(() => expect(again.chat.getThread().interrupted).toBe(true));
      await again.shows(false, ...before);
      expect(again.seen.filter((state) => state.isLoading || state.interrupts.length !== 1)).toEqual([]);
      await again.chat.respond("yes");
      await again.shows(false, ...before, "tool: yes", "ai: Result: yes");
      expect(again.now().interrupts).toEqual([]);
    });

    it("does not stay busy on a thread that a plain graph has left at a breakpoint", async () => {
      const { graph, open } = await setUp();
      await graph.invoke(userInput("hi"), { configurable: { thread_id: "t" }, interruptBefore: ["model"] });
      const { chat, shows } = await open();
      await eventually(() => expect(chat.getThread().interrupted).toBe(true));
      await shows(false, "human: hi");
      await chat.submit(null);
      await shows(false, ...turn("hi"));
    });

    it("forks twice, and shows only the new branch", async () => {
      const { chat, shows, client } = await setUp();
      await chat.submit(userInput("first"));
      const forkFrom = (await client.threads.getState("t")).checkpoint.checkpoint_id;
      const lines = turn("first");
      await shows(false, ...lines);
      for (const text of ["second", "third"]) {
        await chat.submit(userInput(text));
        lines.push(...turn(text));
        await shows(false, ...lines);
      }
      for (const text of ["better", "best"]) {
        await chat.submit(userInput(text), { forkFrom });
        await shows(false, ...turn("first"), ...turn(text));
      }
    });

    // The older SDK cancels only the runs that `submit` has started.
    it.runIf(Controller === CONTROLLERS["SDK 1.17"])("stops a run that an answer started", async () => {
      const { chat, shows, hold, client } = await setUp();
      await chat.submit(userInput("pay"));
      hold("yes");
      await chat.respond("yes");
      await shows(true, "human: pay", "ai: ", "tool: yes", "ai: Result:");
      await chat.stop();
      await eventually(async () => expect((await client.runs.list("t"))[0].status).toBe("interrupted"));
    });
  });
}
