// Threads whose bytes lie in different places, for tests of a full store. Each has the id "t".
import { chat } from "./chat-workload.js";
import { at, idOf, put, text } from "./checkpoints.js";
import { counter, deltaLog, remembering, run } from "./graphs.js";
import { seeded } from "./seeded.js";

export const image = (seed, length = 100_000) => ({ image: seeded(seed).bytes(length) });

async function putImages(saver, count: number, length: number) {
  let config = at("t");
  for (let step = 0; step < count; step++) config = await put(saver, config, idOf(step), image(step, length));
}

/** A prune that keeps one checkpoint frees over a fifth of each. */
export const PRUNABLE_THREADS = {
  "a chat": (saver) => chat(saver, { threadId: "t" }).play(12),
  "a few large values, with no writes": (saver) => putImages(saver, 4, 70_000),
  "a DeltaChannel": async (saver) => {
    const graph = counter(saver, deltaLog(4));
    for (let turn = 0; turn < 15; turn++) await graph.invoke({ log: [text(turn)] }, run());
  },
  "a subgraph with a memory": async (saver) => {
    const graph = remembering(saver);
    for (let turn = 0; turn < 8; turn++) await graph.invoke({ log: [text(turn, 20)] }, run());
  },
};
