// What a released store holds, and what later code must be able to do with it.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { expect, onTestFinished, vi } from "vitest";
import { chat, expectedMessages } from "../support/chat-workload.js";
import { at, collect, listIds, put, text, valuesAt, whole } from "../support/checkpoints.js";
import { everyType, SPECIMEN, specimenCheckpoints, writeSpecimen } from "../support/specimen.js";
import { continueEdited, EDITED, writeEdited } from "./edited.js";

const WRITTEN_AT = Date.UTC(2026, 0, 1);

const embed = (words) => [words.includes("tea") ? 1 : 0, words.includes("jazz") ? 1 : 0, 0.1];
const embeddings = { embedDocuments: async (texts) => texts.map(embed), embedQuery: async (query) => embed(query) };
const memories = (saver) => new EdgeStore(saver, { index: { dims: 3, embeddings, fields: ["note"] } });

/** A graph that asks a question, and then works on the answer. */
function errand(checkpointer, threadId, work = (answer) => answer) {
  const graph = new StateGraph(Annotation.Root({ order: Annotation, done: Annotation }))
    .addNode("ask", async ({ order }, config) => ({ done: await work(interrupt(config, `${String(order)}?`)) }))
    .addEdge(START, "ask")
    .compile({ checkpointer });
  return durableThread(graph, threadId);
}

/** Resolves to `dump()`, taken while a run is under way, which is to a reader as if it had crashed. */
export async function fillAndDump(saver, dump) {
  const clock = vi.spyOn(Date, "now").mockReturnValue(WRITTEN_AT);
  onTestFinished(() => clock.mockRestore());
  await writeEdited(saver);
  await writeSpecimen(saver);
  await chat(saver).play(2);
  await saver.pruneThread("chat", { keepLast: 6 });
  await memories(saver).put(["people", "1"], "drink", { note: "likes tea", since: new Date(0) });
  await memories(saver).put(["people", "1"], "music", { note: "likes jazz", scan: text(1, 33_000) });
  await memories(saver).put(["people", "2"], "visit", { note: "came by" }, false, { ttl: 1 });
  await errand(saver, "asked").invoke({ order: "soup" });

  let dumped;
  const crashing = errand(saver, "crashed", async () => {
    dumped = await dump();
  });
  const { __interrupt__ } = await crashing.invoke({ order: "pie" });
  await crashing.answer({ [__interrupt__[0].id]: "two slices" });
  return dumped;
}

export async function expectSpecimen(saver) {
  expect(await listIds(saver, whole(SPECIMEN))).toEqual(["b6", "b5", "c4", "c3", "c2", "c1"]);
  for (const [id, parent, ns, values] of specimenCheckpoints()) {
    const { checkpoint, parentConfig } = await saver.getTuple(at(SPECIMEN, id, ns));
    expect([parentConfig?.configurable.checkpoint_id, checkpoint.channel_values]).toEqual([parent, values]);
  }
  const { types } = await valuesAt(saver, at(SPECIMEN, "c4"));
  expect(types.error.stack).toBe("here");
  const classesOf = (all) =>
    Object.values(all)
      .flat()
      .map((value) => value?.constructor);
  expect(classesOf(types)).toEqual(classesOf(everyType()));
  expect([await types.blobs[0].text(), await types.blobs[1].text(), types.blobs[1].name]).toEqual([
    "blob",
    "file",
    "a.txt",
  ]);
  expect((await saver.getTuple(at(SPECIMEN))).pendingWrites).toEqual([
    ["asker", "__interrupt__", { id: "q", value: "Sure?" }],
  ]);
  const { log } = await saver.getDeltaChannelHistory({ config: at(SPECIMEN, "b6"), channels: ["log"] });
  expect([log.seed.value, log.writes.map(([, , value]) => value.slice(0, 2))]).toEqual([["seed"], ["c1", "c2", "b5"]]);
  expect(await collect(saver.listThreads({ filter: { title: "Specimen" } }))).toMatchObject([
    { threadId: SPECIMEN, createdAt: new Date(WRITTEN_AT) },
  ]);

  const values = await valuesAt(saver, at(SPECIMEN));
  await put(saver, at(SPECIMEN, "b6"), "a7", { ...values, chat: [...values.chat, "more"] });
  await saver.pruneThread(SPECIMEN, { keepLast: 1 });
  expect(await valuesAt(saver, at(SPECIMEN))).toEqual({ ...values, chat: [...values.chat, "more"] });
}

/** `format` is the one that the store was written in. */
export async function expectWholeStore(saver, format) {
  const threads = (await collect(saver.listThreads())).map(({ threadId }) => threadId);
  expect(threads).toEqual(["crashed", "asked", "chat", SPECIMEN, ...(format > 1 ? [EDITED] : [])]);
  for (const threadId of threads) expect(await saver.verify(threadId)).toEqual({ ok: true, problems: [] });
  await expectSpecimen(saver);
  if (format > 1) await continueEdited(saver);

  const contents = (messages) => messages.map(({ type, id, content }) => [type, id, content]);
  expect(contents(await chat(saver).turn(3))).toEqual(contents(expectedMessages(3)));

  const { state, interrupts } = await errand(saver, "asked").status();
  expect([state, interrupts.map(({ value }) => value)]).toEqual(["interrupted", ["soup?"]]);
  expect(await errand(saver, "asked").answer({ [interrupts[0].id]: "a bowl" })).toEqual({
    order: "soup",
    done: "a bowl",
  });
  expect(await errand(saver, "crashed").recover()).toEqual({ order: "pie", done: "two slices" });

  const store = memories(saver);
  expect((await store.search(["people"], { query: "jazz" })).map(({ value }) => value)).toEqual([
    { note: "likes jazz", scan: text(1, 33_000) },
    { note: "likes tea", since: new Date(0) },
  ]);
  expect(await store.sweepExpiredItems()).toEqual({ deleted: 1, done: true });
  await store.put(["people", "1"], "drink", { note: "likes coffee" });
  expect((await store.get(["people", "1"], "drink")).value).toEqual({ note: "likes coffee" });
}
