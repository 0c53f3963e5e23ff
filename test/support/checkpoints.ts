// For tests that call a saver directly, with checkpoints made by hand.
import { CheckpointError } from "langgraph-checkpoint-edge";
import { expect, onTestFinished, vi } from "vitest";
import { seeded } from "./seeded.js";

export function at(thread_id, checkpoint_id?, checkpoint_ns = "") {
  return { configurable: { thread_id, checkpoint_ns, ...(checkpoint_id !== undefined && { checkpoint_id }) } };
}

/** Every namespace of a thread. */
export function whole(thread_id) {
  return { configurable: { thread_id } };
}

/** Every channel has version 1 in every checkpoint, so only the values tell two apart. */
export function checkpoint(id, channel_values = {}) {
  const channel_versions = Object.fromEntries(Object.keys(channel_values).map((channel) => [channel, 1]));
  return { v: 4, id, ts: "2026-01-01T00:00:00.000Z", channel_values, channel_versions, versions_seen: {} };
}

/** Puts a checkpoint as the child of `parent`, and resolves to its config. */
export function put(saver, parent, id, values = {}, metadata = {}) {
  const made = checkpoint(id, values);
  return saver.put(parent, made, { source: "loop", step: 0, parents: {}, ...metadata }, made.channel_versions);
}

export function idOf(step: number): string {
  return `c${String(step).padStart(4, "0")}`;
}

/** Seeded letters, which neither repeat nor compress much. */
export function text(seed: number, length = 200): string {
  const { below } = seeded(seed);
  return new TextDecoder().decode(new Uint8Array(length).map(() => 97 + below(26)));
}

/** A chain whose list gains an item with each checkpoint, after a write of that item. `keep` makes it a window. */
export async function putChain(saver, threadId, length: number, { keep = Infinity, itemLength = 200 } = {}) {
  let config = at(threadId);
  let items = [];
  for (let step = 0; step < length; step++) {
    const item = { step, text: text(step, itemLength) };
    items = [...items, item].slice(-keep);
    const writing = step > 0 && saver.putWrites(config, [["items", [item]]], "task");
    [config] = await Promise.all([put(saver, config, idOf(step), { items }, { step }), writing]);
  }
  return { config, items };
}

export async function collect(iterable) {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
}

export async function listIds(saver, config, options?) {
  return (await collect(saver.list(config, options))).map((tuple) => tuple.checkpoint.id);
}

export async function threadIds(saver, options?) {
  return (await collect(saver.listThreads(options))).map((thread) => thread.threadId);
}

export async function valuesAt(saver, config) {
  return (await saver.getTuple(config))?.checkpoint.channel_values;
}

/** All that a thread reads as, apart from its id. */
export async function contentsOf(saver, threadId) {
  return (await collect(saver.list(whole(threadId)))).map((tuple) => ({
    ns: tuple.config.configurable.checkpoint_ns,
    parent: tuple.parentConfig?.configurable.checkpoint_id,
    checkpoint: tuple.checkpoint,
    metadata: tuple.metadata,
    writes: tuple.pendingWrites,
  }));
}

export async function exportBytes(saver, threadId, options?) {
  return new Uint8Array(await new Blob(await collect(chunksOf(saver.exportThread(threadId, options)))).arrayBuffer());
}

async function* chunksOf(stream) {
  const reader = stream.getReader();
  for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
}

/** Expects a `CheckpointError` with this code, whose message holds each of `words`. */
export async function expectError(call, code, ...words: string[]) {
  const error = await Promise.resolve()
    .then(() => (typeof call === "function" ? call() : call))
    .then(
      () => "no error",
      (thrown) => thrown,
    );
  expect(error).toBeInstanceOf(CheckpointError);
  expect({ code: error.code, message: error.message }).toMatchObject({ code });
  for (const word of words) expect(error.message).toContain(word);
  return error;
}

/** Stops the clock until the test ends. Timers stay real. Returns the function that moves it. */
export function stopClock() {
  let time = Date.now();
  const spy = vi.spyOn(Date, "now").mockImplementation(() => time);
  onTestFinished(() => spy.mockRestore());
  return (ms: number) => {
    time += ms;
  };
}
