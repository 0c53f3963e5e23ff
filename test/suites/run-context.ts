import { AsyncLocalStorageProviderSingleton as provider } from "@langchain/core/singletons";
import { interrupt as ambientInterrupt, entrypoint, getConfig, task } from "@langchain/langgraph/web";
import { createAgent, createMiddleware } from "langchain";
import { durableThread, interrupt, withConfig } from "langgraph-checkpoint-edge/agent";
import { humanInTheLoopMiddleware } from "langgraph-checkpoint-edge/middleware";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { STORAGE, withoutAsyncContext } from "../support/approvals.js";
import type { Harness } from "../support/harness.js";
import { GRAPHS } from "../support/run-graphs.js";
import { chain, opener, stateOf, THREAD, trap } from "../support/runs.js";
import { payTool, ScriptedModel } from "../support/scripted-model.js";
import { seeded } from "../support/seeded.js";
import { OLDEST } from "../support/versions.js";

/** Pausing for a person where there is no AsyncLocalStorage. */
export function runContextSuite(harness: Harness): void {
  withoutAsyncContext();

  it("is needed: LangGraph's own interrupt() throws here", async () => {
    const thread = opener(await harness.open(), chain({ a: () => ambientInterrupt("?") }))();
    await expect(thread.invoke({ log: [] })).rejects.toThrow("outside the context of a graph");
  });

  it("gives each of many graphs at once its own question and answer, after awaits", async () => {
    const saver = (await harness.open()).saver();
    const random = seeded(3);
    const work = async (config) => {
      await new Promise((resolve) => setTimeout(resolve, random.below(10)));
      return `got ${interrupt<string>(config, config.configurable.thread_id)}`;
    };
    const play = async ({ build, input, result }, id: string) => {
      const thread = durableThread(
        build(saver, work, () => {}),
        id,
      );
      await thread.invoke(input);
      const { interrupts } = await thread.status();
      expect(interrupts).toMatchObject([{ value: id }]);
      expect(result(await thread.answer({ [interrupts[0].id]: `<${id}>` })).join()).toContain(`got <${id}>`);
    };
    await Promise.all(Object.entries(GRAPHS).flatMap(([name, kind]) => [1, 2, 3].map((i) => play(kind, name + i))));
  });

  it("asks between the tasks of an entrypoint, and keeps those before", async () => {
    let drafts = 0;
    const draft = task("draft", () => `draft ${++drafts}`);
    const review = task("review", (text: string, verdict: string) => `${text}: ${verdict}`);
    const checkpointer = (await harness.open()).saver();
    const flow = entrypoint({ name: "flow", checkpointer }, async (_, config) => {
      const text = await withConfig(config, () => draft());
      return withConfig(config, () => review(text, interrupt(config, "fine?")));
    });
    const thread = durableThread(flow, THREAD);
    await thread.invoke("go");
    const { interrupts } = await thread.status();
    expect(interrupts).toMatchObject([{ value: "fine?" }]);
    expect(await thread.answer({ [interrupts[0].id]: "yes" })).toBe("draft 1: yes");
  });

  it("holds a config for one synchronous call, and then the one before it", async () => {
    const [outer, inner] = [{ configurable: {} }, { configurable: {} }];
    const late = withConfig(outer, async () => {
      expect(withConfig(inner, getConfig)).toBe(inner);
      expect(() => withConfig(inner, () => JSON.parse("{"))).toThrow(SyntaxError);
      expect(getConfig()).toBe(outer);
      await Promise.resolve();
      return getConfig();
    });
    expect(await late).toBeUndefined();
    expect(() => interrupt("a question" as never, undefined)).toThrow("Pass the config");
  });

  it("rests on where LangChain looks for its storage, and fails loudly if that moves", () => {
    const config = { configurable: {} };
    globalThis[STORAGE] = { getStore: () => ({ extra: { [Symbol.for("lc:child_config")]: config } }) };
    const found = getConfig();
    delete globalThis[STORAGE];
    expect(found).toBe(config);

    const elsewhere = { getStore: () => undefined, run: (_, call) => call(), enterWith() {} };
    const moved = vi.spyOn(provider, "getInstance").mockReturnValue(elsewhere);
    onTestFinished(() => moved.mockRestore());
    expect(() => interrupt(config, "?")).toThrow(expect.objectContaining({ code: "unavailable" }));
  });

  describe("humanInTheLoopMiddleware in the mode per_call", () => {
    const perCall = (pay) => humanInTheLoopMiddleware({ interruptOn: { pay }, interruptMode: "per_call" });

    async function setUp(amounts: unknown[], rule: unknown = true, act = (_config) => {}) {
      const store = await harness.open();
      const paid = [];
      const pay = payTool(({ amount }, config) => (act(config), paid.push(amount), `paid ${amount}`));
      const model = new ScriptedModel(amounts.map((amount) => ({ name: "pay", args: { amount } })));
      const middleware = [perCall(rule)];
      const open = (checkpointer = store.saver()) =>
        durableThread(createAgent({ model, tools: [pay], middleware, checkpointer }), THREAD);
      const first = await open().invoke({ messages: "Pay." });
      return { store, open, paid, first, questions: (await open().status()).interrupts };
    }
    const reply = ({ messages }) => messages.at(-1).text;

    it.each([
      [{ type: "approve" }, [5], "paid 5"],
      [
        { type: "edit", edited_action: { name: "pay", args: { amount: 2 } } },
        [2],
        'The user changed the arguments to {"amount":2}.\n\npaid 2',
      ],
      [{ type: "reject" }, [], "User rejected the tool call for `pay` with id c1-0"],
      [{ type: "reject", message: "Too much." }, [], "Too much."],
    ])("acts on %j", async (decision, payments, text) => {
      const { open, paid, questions } = await setUp([5]);
      const value = { type: "tool_approval", tool_call_id: "c1-0", name: "pay", args: { amount: 5 } };
      expect([questions, paid]).toMatchObject([[{ value }], []]);
      expect(reply(await open().answer({ [questions[0].id]: decision }))).toEqual(text);
      expect(paid).toEqual(payments);
    });

    it("hands the model's bad arguments back to it once they are approved", async () => {
      // LangChain quotes the error's stack, which only in V8 starts with its message.
      const refusal = new Error("why").stack?.startsWith("Error: why")
        ? "expected number"
        : '{"amount":"two"} with error';
      const { open, paid, questions } = await setUp(["two"]);
      expect(reply(await open().answer({ [questions[0].id]: { type: "approve" } }))).toContain(refusal);
      expect(paid).toEqual([]);
    });

    it("asks about each parallel call that its rule picks, and makes each once", async () => {
      const rule = { allowedDecisions: ["approve", "reject"], when: ({ toolCall }) => toolCall.args.amount > 10 };
      const { open, paid, questions } = await setUp([1, 20, 30], rule);
      const idOf = (amount) => questions.find(({ value }) => value.args.amount === amount).id;
      expect([questions.length, paid]).toEqual([2, [1]]);
      await open().answer({ [idOf(30)]: { type: "approve" } });
      expect((await open().status()).interrupts).toMatchObject([{ id: idOf(20) }]);
      expect(reply(await open().answer({ [idOf(20)]: { type: "reject", message: "no" } }))).toBe(
        "paid 1 | no | paid 30",
      );
      expect(paid).toEqual([1, 30]);
    });

    it.each([true, "approve", null, { type: "edit" }])("leaves the question open after %j", async (malformed) => {
      const { open, paid, questions } = await setUp([5, 6]);
      const [good, bad] = questions;
      await expect(open().answer({ [good.id]: { type: "approve" }, [bad.id]: malformed })).rejects.toThrow("expected");
      expect(await open().status()).toEqual({ state: "interrupted", interrupts: [bad] });
      expect(reply(await open().answer({ [bad.id]: { type: "approve" } }))).toBe("paid 5 | paid 6");
      expect(paid).toHaveLength(2);
    });

    it("does not ask again after a crash in the tool", async () => {
      let spring = () => {};
      const { store, open, paid, questions } = await setUp([5], true, () => spring());
      const crashing = trap(store);
      spring = crashing.spring;
      await crashing.crash((saver) => open(saver).answer({ [questions[0].id]: { type: "approve" } }));
      expect(await open().status()).toEqual({ state: "crashed", interrupts: [] });
      expect([reply(await open().recover()), paid]).toEqual(["paid 5", [5]]);
    });

    it("lets an approved tool ask a question of its own", async () => {
      const { open, paid, questions } = await setUp([5], true, (config) => interrupt(config, "PIN?"));
      const [{ id, value }] = (await open().answer({ [questions[0].id]: { type: "approve" } })).__interrupt__;
      expect([value, paid]).toEqual(["PIN?", []]);
      expect(reply(await open().answer({ [id]: 1234 }))).toBe("paid 5");
    });

    it("is refused where parallel calls share a task, which each answer would make again", async () => {
      const model = new ScriptedModel([1, 2].map((amount) => ({ name: "pay", args: { amount } })));
      const create = () =>
        createAgent({ model, tools: [payTool(() => "paid")], middleware: [perCall(true)], version: "v1" });
      // An early LangChain does not know this mode, so the refusal comes with the calls.
      if (OLDEST) await expect(create().invoke({ messages: "Pay." })).rejects.toThrow("every tool call in one task");
      else expect(create).toThrow("every tool call in one task");
    });

    it("leaves the errors of other middleware to fail the run", async () => {
      const broken = createMiddleware({ name: "Broken", wrapToolCall: () => Promise.reject(new Error("bug")) });
      const model = new ScriptedModel([{ name: "pay", args: { amount: 1 } }]);
      const middleware = [perCall(false), broken];
      const agent = createAgent({ model, tools: [payTool(() => "paid")], middleware });
      await expect(agent.invoke({ messages: "Pay." })).rejects.toThrow("bug");
    });

    it("still hands a tool's error to the model, as an agent without it does", async () => {
      const { open, first } = await setUp([5], false, () => JSON.parse("{"));
      expect(first.messages[2]).toMatchObject({ status: "error", content: expect.stringContaining("SyntaxError") });
      expect(await stateOf(open())).toBe("idle");
    });
  });
}
