import { describe, expect, it } from "vitest";
import { chatServer, eventually, VERSIONS } from "../support/ai-sdk.js";
import { linesOf } from "../support/chat-agent.js";

const ASKED = ["user: pay:1", "assistant: pay approval-requested"];
const PAID = ["user: pay:1", "assistant: pay output-available | Results success"];
const BOTH = "user: pay:1 pay:2";

/** What a chat's user may do. */
const authorize = ({ action }) => !["run.steer", "state.update"].includes(action);

describe.each(VERSIONS)("chatTransport on ai %i", (_, ai) => {
  describe.each(["batched", "per_call", "withApproval"])("with approvals by %s", (guard) => {
    it("approves one call and denies another, after a reload, beside a call that needs no approval", async () => {
      const { open, ran, isAsLoaded } = chatServer(ai, { guard, authorize });
      const first = await open();
      await first.chat.sendMessage({ text: "pay:1 look:3 pay:2" });
      await isAsLoaded(first);
      first.detach();
      const tab = await open();
      const [one, two] = tab.parts("approval-requested");
      expect([one.input, two.input]).toEqual([{ amount: 1 }, { amount: 2 }]);
      expect(one.approval.requestReason).toContain("requires approval");
      await tab.chat.addToolApprovalResponse({ id: one.approval.id, approved: false, reason: "Too little." });
      await tab.chat.addToolApprovalResponse({ id: two.approval.id, approved: true });
      await eventually(() => [tab.chat.status, tab.parts("done").length]).toEqual(["ready", 1]);
      expect(tab.parts("output-denied")).toMatchObject([
        { input: { amount: 1 }, approval: { approved: false, reason: "Too little." } },
      ]);
      expect(tab.parts("output-available").map(({ output }) => output)).toEqual([{ found: 3 }, "Paid 2"]);
      expect(ran).toEqual(["look 3", "pay 2"]);
      await isAsLoaded(tab);
    });

    it.each([true, false])("streams the rest of the same reply, with attach: %s", async (attach) => {
      const { open, hold, ran } = chatServer(ai, { guard });
      const [tab, word] = [await open({ attach }), hold("success")];
      await tab.chat.sendMessage({ text: "pay:1" });
      await tab.shows("ready", ...ASKED);
      tab.decide(true);
      await tab.shows("streaming", "user: pay:1", "assistant: pay output-available | Results");
      word.open();
      await tab.shows("ready", ...PAID);
      expect(ran).toEqual(["pay 1"]);
    });

    it("pays once for double clicks in two tabs at once", async () => {
      const { open, ran } = chatServer(ai, { guard });
      const first = await open();
      await first.chat.sendMessage({ text: "pay:1" });
      const second = await open();
      for (const tab of [first, second, first, second]) tab.decide(true);
      for (const tab of [first, second]) await tab.shows("ready", ...PAID);
      expect(ran).toEqual(["pay 1"]);
    });

    it("never takes an old answer for a later question", async () => {
      const { open, ran } = chatServer(ai, { guard, authorize });
      const first = await open();
      await first.chat.sendMessage({ text: "pay:1" });
      const stale = await open({ deaf: true });
      await first.chat.regenerate();
      await first.shows("ready", ...ASKED);
      stale.decide(true);
      await eventually(() => stale.chat.messages).toEqual(first.chat.messages);
      await stale.shows("ready", ...ASKED);
      expect(ran).toEqual([]);
    });
  });

  it("keeps an answer that waits for the others of its batch, and does not send it alone", async () => {
    const { open, ran } = chatServer(ai);
    const tab = await open();
    await tab.chat.sendMessage({ text: "pay:1 pay:2" });
    tab.decide(true);
    await tab.chat.resumeStream();
    const half = [BOTH, "assistant: pay approval-responded | pay approval-requested"];
    await tab.shows("ready", ...half);
    await tab.chat.sendMessage();
    await tab.shows("These calls are approved together, so answer each of them before you send.", ...half);
    tab.decide(false);
    await tab.shows("ready", BOTH, "assistant: pay output-available | pay output-denied | Results error,success");
    expect(tab.parts("output-denied")[0].approval.reason).toBeUndefined();
    expect(ran).toEqual(["pay 1"]);
  });

  it("sends one of two separate approvals by itself", async () => {
    const { open, ran } = chatServer(ai, { guard: "per_call" });
    const tab = await open();
    await tab.chat.sendMessage({ text: "pay:1 pay:2" });
    tab.decide(true);
    await eventually(() => tab.parts("approval-responded").length).toBe(1);
    await tab.chat.sendMessage();
    await tab.shows("ready", BOTH, "assistant: pay output-available | pay approval-requested");
    expect(ran).toEqual(["pay 1"]);
  });

  it("offers an approval again after a decision that is not allowed", async () => {
    const { open } = chatServer(ai, { rule: { allowedDecisions: ["approve"] } });
    const tab = await open();
    await tab.chat.sendMessage({ text: "pay:1" });
    tab.decide(false);
    await eventually(() => [tab.chat.status, ...linesOf(tab.chat.messages)]).toEqual(["error", ...ASKED]);
    tab.decide(true);
    await tab.shows("ready", ...PAID);
  });

  it("offers an approval again if the server refuses its answer, and a retry then runs no tool", async () => {
    const { open, ran } = chatServer(ai, { guard: "per_call", authorize: ({ action }) => action !== "run.answer" });
    const tab = await open();
    await tab.chat.sendMessage({ text: "look:2 pay:1" });
    const asked = ["user: look:2 pay:1", "assistant: look output-available | pay approval-requested"];
    tab.decide(true);
    await eventually(() => [tab.chat.error?.status, ...linesOf(tab.chat.messages)]).toEqual([403, ...asked]);
    await tab.chat.regenerate();
    await tab.shows("ready", ...asked);
    expect(ran).toEqual(["look 2"]);
  });

  it("shows an approval until its time has run out, and then the reply", async () => {
    const { open, hold } = chatServer(ai, { guard: "withApproval", rule: { timeoutMs: 500 } });
    const [tab, word] = [await open(), hold("error")];
    await tab.chat.sendMessage({ text: "pay:1" });
    expect(linesOf(tab.chat.messages)).toEqual(ASKED);
    await tab.shows("streaming", "user: pay:1", "assistant: pay output-denied | Results");
    word.open();
    await tab.shows("ready", "user: pay:1", "assistant: pay output-denied | Results error");
  });

  it("tells a chat that is not attached of an answer that comes too late", async () => {
    const { open } = chatServer(ai);
    const late = await open({ attach: false });
    await late.chat.sendMessage({ text: "pay:1" });
    const other = await open();
    other.decide(true);
    await other.shows("ready", ...PAID);
    late.decide(false);
    await eventually(() => late.chat.error?.code).toBe("unknown_interrupt");
  });

  it("closes an approval when a new message follows it, which can then be edited", async () => {
    const { open, ran, isAsLoaded } = chatServer(ai, { authorize });
    const tab = await open();
    await tab.chat.sendMessage({ text: "pay:1" });
    await tab.chat.sendMessage({ text: "Hi" });
    const closed = linesOf(tab.chat.messages).slice(0, 2);
    expect(closed[1]).toMatch(/^assistant: pay output-error/);
    await tab.chat.sendMessage({ text: "Ho", messageId: tab.chat.messages[2].id });
    await tab.shows("ready", ...closed, "user: Ho", "assistant: You said Ho");
    expect(ran).toEqual([]);
    await isAsLoaded(tab);
  });

  it("asks about a subagent's call, and shows none of its words", async () => {
    const { open, ran, isAsLoaded } = chatServer(ai, { guard: "withApproval" });
    const tab = await open();
    await tab.chat.sendMessage({ text: "delegate:4" });
    await tab.shows("ready", "user: delegate:4", "assistant: delegate input-available | pay approval-requested");
    tab.decide(true);
    await tab.shows("ready", "user: delegate:4", "assistant: delegate output-available | Results success");
    expect(tab.screens.map(linesOf).join()).not.toMatch(/pay input-streaming|input-available \| [^,]*Results/);
    expect(ran.filter((run) => run.startsWith("pay"))).toEqual(["pay 4"]);
    await isAsLoaded(tab);
  });

  it.each(["a person after a reload", "onToolCall"])("lets %s answer a plain interrupt", async (who) => {
    const { open, isAsLoaded } = chatServer(ai);
    const answer = ({ toolCallId, input }) =>
      void tab.chat.addToolOutput({ tool: "interrupt", toolCallId, output: input.question + 1 });
    let tab = await open(who === "onToolCall" ? { onToolCall: ({ toolCall }) => answer(toolCall) } : {});
    await tab.chat.sendMessage({ text: "ask:1" });
    if (who !== "onToolCall") {
      tab = await open();
      await tab.shows("ready", "user: ask:1", "assistant: ask input-available | interrupt input-available");
      answer(tab.parts().at(-1));
    }
    await tab.shows("ready", "user: ask:1", "assistant: ask output-available | Results success");
    expect(tab.parts()[1].output).toBe("Heard 2");
    await isAsLoaded(tab);
  });
});
