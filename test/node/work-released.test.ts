// A server that a release left with runs, waits, schedules and reports still to finish.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { EDITED, continueLastEdit } from "../released/edited.js";
import { FOLDER, FREEZING, FROZEN, rowsIn, rowsToLines } from "../released/stores.js";
import { ASSISTANT, HOUR, serverOn, writeWork } from "../released/work.js";
import { allRows, commit } from "../support/backends.js";
import { collect } from "../support/checkpoints.js";
import { PATIENT } from "../support/runs.js";
import { decodedRows, rowsOfThread } from "../support/secrets.js";
import { transcript, userInput } from "../support/server.js";

const pathOf = (folder) => join(import.meta.dirname, "../released", folder, "work.jsonl");

/** Stops the clock, but not the timers, so long after the store was written. */
function setClock(ms) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2026, 0, 1) + ms });
  onTestFinished(() => void vi.useRealTimers());
}

if (FREEZING && !existsSync(pathOf(FOLDER))) {
  it("writes work.jsonl", async () => {
    setClock(0);
    const backend = new MemoryBackend();
    const text = await writeWork(backend, async () => rowsToLines(await allRows(backend)));
    await expect(text).toMatchFileSnapshot(pathOf(FOLDER));
  });
}

describe.each(FROZEN.filter((format) => format >= 3))("the work of format %i", (format) => {
  async function open() {
    setClock(HOUR / 2);
    const backend = new MemoryBackend();
    await commit(backend, { puts: rowsIn(`format-${format}/work.jsonl`) });
    const reports = [];
    const errors = [];
    const serve = (scope) => {
      const served = serverOn(backend, { scope, onRunEnd: (run) => reports.push(run), onError: (e) => errors.push(e) });
      onTestFinished(() => served.saver.close());
      const said = async (threadId) => transcript((await served.client.threads.getState(threadId)).values);
      return { ...served, said, saying: (threadId) => expect.poll(() => said(threadId), PATIENT) };
    };
    const served = serve();
    onTestFinished(async () => {
      expect(errors).toEqual([]);
      for (const { threadId } of await collect(served.saver.listThreads())) {
        expect(await served.saver.verify(threadId)).toEqual({ ok: true, problems: [] });
      }
    });
    return { ...served, serve, reports };
  }

  it("lists the runs that have ended, with their results", async () => {
    const { runs } = (await open()).client;
    const [failed, first] = await runs.list("ended");
    expect([first, failed]).toMatchObject([
      { status: "success", assistant_id: "agent", metadata: { label: "first" } },
      { status: "error", metadata: { label: "failed" } },
    ]);
    expect(transcript(await runs.join("ended", first.run_id))).toEqual(["human: Hi", "ai: You said: Hi (al) (first)"]);
    expect((await runs.join("ended", failed.run_id)).__error__.error).toBe("RangeError");
  });

  it("finishes a crashed run and its queue, each with its config and user", async () => {
    const { server, saying } = await open();
    await server.recover("crashed");
    await saying("crashed").toEqual([
      "human: one two three",
      "ai: You said: one two three (dry) (al)",
      "human: Next",
      "ai: You said: Next (loud) (al)",
    ]);
  });

  it("keeps the logged words of a crashed run that is stopped", async () => {
    const { threadOf, said } = await open();
    await threadOf("crashed").stop({ keepReply: true });
    expect((await said("crashed")).slice(0, 2)).toEqual(["human: one two three", "ai: You said: one two"]);
  });

  it("delivers a report that had failed", async () => {
    const { server, reports } = await open();
    await server.recover("unreported");
    await expect
      .poll(() => reports.filter(({ threadId }) => threadId === "unreported"), PATIENT)
      .toMatchObject([{ user: "al", assistantId: "agent", status: "success" }]);
  });

  it.each([
    ["asked", "agent", "yes", "ai: Result: yes (al)"],
    ["form", "errand", "Porto", "ai: Al of Porto"],
  ])("takes the answer that %s lacks", async (threadId, assistant, resume, reply) => {
    const { runs } = (await open()).client;
    expect(transcript(await runs.wait(threadId, assistant, { command: { resume } })).at(-1)).toBe(reply);
  });

  it("ends a wait with an event, and has kept an early event and its key", async () => {
    const { server, client, saying } = await open();
    await server.sendEvent("event", "paid", "Paid.");
    await saying("event").toEqual(["human: event", "ai: Paid."]);

    await server.sendEvent("early", "paid", "Paid twice.", { idempotencyKey: "hook" });
    await server.sendEvent("early", "paid", "Paid again.");
    for (const reply of ["ai: Paid early.", "ai: Paid again."]) {
      expect(transcript(await client.runs.wait("early", "errand", { input: userInput("event") })).at(-1)).toBe(reply);
    }
  });

  it("starts what is due at its time and no sooner, in each scope", async () => {
    const { server, serve, said, saying } = await open();
    const tick = () => server.tick({ serverFor: (scope) => serve(scope).server });
    await tick();
    expect(await Promise.all(["sleep", "timeout", "later", "daily"].map(said))).toEqual([
      ["human: sleep"],
      ["human: timeout"],
      [],
      [],
    ]);
    setClock(2 * HOUR);
    await tick();
    await saying("sleep").toEqual(["human: sleep", "ai: Slept."]);
    await saying("timeout").toEqual(["human: timeout", "ai: Unpaid."]);
    await saying("later").toEqual(["human: Remind me", "ai: You said: Remind me (warm) (al)"]);
    await saying("daily").toEqual(["human: News", "ai: You said: News (al)"]);
    const { checkpoint } = await serve("bo").saver.getTuple({ configurable: { thread_id: "later" } });
    expect(transcript(checkpoint.channel_values)).toEqual(["human: Remind Bo", "ai: You said: Remind Bo (al)"]);
  });

  it("has each version of an assistant", async () => {
    const versions = await (await open()).client.assistants.getVersions(ASSISTANT);
    expect(versions.map(({ version, config }) => [version, config.configurable.tone])).toEqual([
      [2, "warm"],
      [1, "cold"],
    ]);
  });

  it("reads and continues a thread that a prune has left with remnants", async () => {
    const { saver } = await open();
    expect(await decodedRows(saver, await rowsOfThread(saver, EDITED))).toContain("spans");
    await continueLastEdit(saver);
  });
});
