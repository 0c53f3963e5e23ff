import { StateGraph } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { describe, expect, it } from "vitest";
import { z } from "zod/v4";
import type { Harness } from "../support/harness.js";
import { askTwice, GRAPHS } from "../support/run-graphs.js";
import { chain, collect, expectState, failureOf, gate, Log, opener, stateOf, THREAD } from "../support/runs.js";
import { seeded } from "../support/seeded.js";

const SEED = 11;
const retry = { initialDelayMs: 1 };
const busy = (headers = {}) => Object.assign(new Error("Too many requests"), { status: 429, headers });
const timeout = () => new DOMException("The operation was aborted due to timeout", "TimeoutError");

/** Throws `errors` one by one, and then no more. */
function failing(...errors: Error[]) {
  return (): void => {
    if (errors.length > 0) throw errors.shift();
  };
}

export function runRetrySuite(harness: Harness): void {
  describe("a hundred runs of twelve nodes, twenty at once", () => {
    const names = Array.from({ length: 12 }, (_, i) => `n${i}`);

    /** An attempt at a node fails with a chance of 1.25%, so a run does with one of 14%. */
    const fails = (run: number, node: number, attempt: number): boolean => {
      const random = seeded(SEED + (run * 12 + node) * 8 + attempt);
      random.below(2);
      return random.below(10_000) < 125;
    };

    async function play(options) {
      const saver = (await harness.open()).saver();
      const [attempts, finishes] = [new Map(), new Map()];
      const node = (i: number) => (config) => {
        const run = Number(config.configurable.thread_id);
        const key = `${run} ${i}`;
        attempts.set(key, (attempts.get(key) ?? 0) + 1);
        if (fails(run, i, attempts.get(key))) throw (run + i) % 2 ? timeout() : busy({ "retry-after-ms": "2" });
        finishes.set(key, (finishes.get(key) ?? 0) + 1);
      };
      const graph = chain(Object.fromEntries(names.map((name, i) => [name, node(i)]))).compile({ checkpointer: saver });
      const ends = [];
      let next = 0;
      const work = async () => {
        while (next < 100) ends.push(await failureOf(durableThread(graph, `${next++}`, options).invoke({ log: [] })));
      };
      await Promise.all(Array.from({ length: 20 }, work));
      return { ends, finishes, failed: ends.filter((end) => !end.unexpectedSuccess) };
    }

    it("lose fourteen without retry", { timeout: 240_000 }, async () => {
      const { failed } = await play({});
      expect(failed).toHaveLength(14);
      expect(new Set(failed.map(({ name }) => name))).toEqual(new Set(["Error", "TimeoutError"]));
    });

    it("all finish with it, and no finished node runs again", { timeout: 240_000 }, async () => {
      const { ends, finishes } = await play({ retry });
      expect(ends).toEqual(Array(100).fill({ unexpectedSuccess: { log: names } }));
      expect([...finishes.values()]).toEqual(Array(1200).fill(1));
    });
  });

  it("fails at the first attempt on a schema error", async () => {
    let attempts = 0;
    const open = opener(await harness.open(), chain({ a: () => z.string().parse(++attempts) }));
    await expect(open({ retry }).invoke({ log: [] })).rejects.toMatchObject({ name: "ZodError" });
    expect([attempts, await stateOf(open())]).toEqual([1, "failed"]);
  });

  it("allows each step its own attempts, and asks the user's classifier once for each error", async () => {
    const odd = () => new Error("odd");
    const verdicts = [];
    const retryOn = (error, passing) => verdicts.push(passing) && error.message === "odd";
    const nodes = { a: failing(odd(), odd()), b: failing(odd(), odd(), odd(), busy()) };
    const thread = opener(await harness.open(), chain(nodes))({ retry: { ...retry, maxAttempts: 3, retryOn } });
    await expect(thread.invoke({ log: [] })).rejects.toThrow("odd");
    await expect(thread.resume()).rejects.toThrow("Too many");
    expect(verdicts).toEqual([false, false, false, false, false, true]);
  });

  it("goes on in one stream, and spares a sibling that has finished", async () => {
    const done = gate();
    let calls = 0;
    const fail = failing(busy());
    const builder = new StateGraph(Log)
      .addNode("quick", () => ({ log: [++calls] }))
      .addNode("slow", () => done.pass().then(() => ({ log: [fail() ?? "slow"] })))
      .addEdge("__start__", "quick")
      .addEdge("__start__", "slow");
    const stream = await opener(
      await harness.open(),
      builder,
    )({ retry }).stream({ log: [] }, { streamMode: "updates" });
    expect((await stream.next()).value).toEqual({ quick: { log: [1] } });
    done.open();
    expect((await collect(stream)).at(-1)).toEqual({ slow: { log: ["slow"] } });
    expect(calls).toBe(1);
  });

  it("holds the thread while it waits as Retry-After says, until it is stopped", async () => {
    const classified = gate();
    const retryOn = (_, passing) => (void classified.pass(), passing);
    const open = opener(await harness.open(), chain({ a: failing(busy({ "retry-after": "500" })) }));
    const run = failureOf(open({ leaseMs: 2000, retry: { ...retry, retryOn } }).invoke({ log: [] }));
    await classified.reached;
    await expectState(open(), "running");
    await open().stop();
    expect(await run).toMatchObject({ code: "aborted" });
  });

  // An agent hands a tool's error to its model, so that run does not fail.
  describe.each(Object.entries(GRAPHS).filter(([name]) => name !== "an agent"))("in %s", (_, kind) => {
    it.each(["retry", "resume"])("an answer outlasts an error and is not used again by %s", async (way) => {
      const store = await harness.open();
      const fail = failing(busy());
      const work = (config) =>
        `${interrupt<string>(config, "first?")} then${String(fail() ?? "")} ${interrupt<string>(config, "second?")}`;
      const open = (options) =>
        durableThread(
          kind.build(store.saver(), work, () => {}),
          THREAD,
          options,
        );
      await open({}).invoke(kind.input);
      const [first] = (await open({}).status()).interrupts;
      if (way === "retry") await open({ retry }).answer({ [first.id]: "one" });
      else {
        await expect(open({}).answer({ [first.id]: "one" })).rejects.toThrow("Too many");
        expect(await open({}).status()).toMatchObject({ state: "failed", interrupts: [] });
        await open({}).resume();
      }
      const { interrupts } = await open({}).status();
      expect(interrupts).toMatchObject([{ value: "second?" }]);
      expect(kind.result(await open({}).answer({ [interrupts[0].id]: "two" }))).toContain("one then two");
    });

    it("an answer outlasts an error that comes before the node reads it", async () => {
      const store = await harness.open();
      let calls = 0;
      const work = (config) => (++calls === 2 ? Promise.reject(busy()) : askTwice(config));
      const thread = durableThread(
        kind.build(store.saver(), work, () => {}),
        THREAD,
        { retry },
      );
      await thread.invoke(kind.input);
      const reply = async (value) => thread.answer({ [(await thread.status()).interrupts[0].id]: value });
      await reply("one");
      expect(kind.result(await reply("two"))).toContain("one then two");
    });

    it("an answer that does not fit its schema leaves the question open", async () => {
      const work = (config) => `got ${interrupt<string>(config, "how many?", { responseSchema: z.number() })}`;
      const thread = durableThread(
        kind.build((await harness.open()).saver(), work, () => {}),
        THREAD,
        { retry },
      );
      await thread.invoke(kind.input);
      const before = await thread.status();
      const [{ id }] = before.interrupts;
      await expect(thread.answer({ [id]: "many" })).rejects.toThrow("expected number");
      expect(await thread.status()).toEqual(before);
      expect(kind.result(await thread.answer({ [id]: 3 }))).toContain("got 3");
    });
  });
}
