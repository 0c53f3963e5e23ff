// How the inspector shows runs, schedules and events.
import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, it, onTestFinished } from "vitest";
import { InMemorySaver } from "../../adapters/memory/index.js";
import { durableThread, sleep } from "../../src/agent/index.js";
import { agentServer } from "../../src/server/index.js";
import { Client } from "@langchain/langgraph-sdk";
import { chatOn, readerOf, sections, threadId } from "../support/inspector.js";

describe("the runs", () => {
  it("have their errors, interrupts and due times, beside the thread's schedules", async () => {
    const saver = new InMemorySaver();
    const due = new Date(Date.now() + 3_600_000);
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("act", async ({ messages }, config) => {
        const order = messages.at(-1)?.text;
        if (order === "fail") throw new RangeError("Out of tea");
        await (order === "ask" ? interrupt({ question: "Sure?" }) : sleep(config, due));
        return {};
      })
      .addEdge(START, "act")
      .compile({ checkpointer: saver });
    const thread = durableThread(graph, threadId, { onUnfinished: "supersede" });
    const reader = readerOf(saver);

    await thread.invoke({ messages: "fail" }).catch(() => {});
    expect((await reader.activity({ threadId })).open).toEqual([{ kind: "error", summary: "Out of tea" }]);
    expect(await reader.thread({ threadId })).toMatchObject({ run: "failed" });
    await thread.invoke({ messages: "ask" });
    expect((await reader.activity({ threadId })).open).toEqual([
      { kind: "interrupt", id: expect.any(String), summary: '{question: "Sure?"}' },
    ]);
    expect((await reader.threads({ search: "" })).rows).toMatchObject([{ run: "interrupted" }]);
    await thread.start({ messages: "sleep" });
    onTestFinished(() => thread.stop());
    await expect.poll(async () => (await reader.thread({ threadId }))?.run).toBe("waiting");
    const client = new Client(agentServer({ agent: graph }).connection);
    const cron = await client.crons.createForThread(threadId, "agent", {
      schedule: "0 9 1 1 *",
      input: { messages: [] },
    });
    onTestFinished(() => client.crons.delete(cron.cron_id));

    const threadless = await client.crons.create("agent", {
      schedule: "0 8 1 1 *",
      timezone: "Europe/Oslo",
      input: { messages: [] },
    });
    onTestFinished(() => client.crons.delete(threadless.cron_id));
    expect((await reader.activity({ threadId: "" })).schedules).toMatchObject([
      { summary: "Cron 0 8 1 1 * Europe/Oslo" },
    ]);

    const activity = await reader.activity({ threadId });
    expect(activity).toMatchObject({
      open: [{ kind: "wait", due: due.getTime() }],
      runs: [
        { state: "waiting", due: due.getTime() },
        { state: "interrupted", interrupts: '{question: "Sure?"}' },
        { state: "failed", error: "RangeError: Out of tea" },
      ],
      schedules: [{ summary: "Cron 0 9 1 1 * UTC", due: expect.any(Number) }],
    });
    const failed = await sections(reader, { kind: "run", threadId, number: activity.runs[2].number });
    expect(failed.Error).toContain('message "Out of tea"');
    expect((await sections(reader, { kind: "schedule", threadId, id: cron.cron_id })).Schedule).toContain(
      'kind "cron"',
    );
  });
});

it("shows an event that no wait has used", async () => {
  const saver = new InMemorySaver();
  const thread = durableThread(chatOn(saver), threadId);
  await thread.invoke({ messages: "Hi" });
  await thread.sendEvent("payed", {});
  const { open } = await readerOf(saver).activity({ threadId });
  expect(open).toMatchObject([{ kind: "event", summary: expect.stringMatching(/^payed /) }]);
});
