// Someone who sees the sizes of an encrypted store's rows, and can have text stored, tries to guess a secret in parts.
// Each attack must work on a plain store, or it would prove nothing.
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { encodeCbor } from "../../src/codec/cbor.js";
import { diff, patch } from "../../src/codec/diff.js";
import { cutsOf } from "../../src/codec/segments.js";
import { wrapBackend } from "../support/backends.js";
import { at, put } from "../support/checkpoints.js";
import { editText, TEXTS } from "../support/edits.js";
import { prose, randomFor } from "../support/prose.js";
import { deviceOf, hubOn, memorySaver } from "../support/sync.js";
import { useVirtualClock } from "../support/virtual-clock.js";

useVirtualClock();

const ENCRYPTED = { encryption: { key: new Uint8Array(32) } };
const SECRET = "sk-7fQ2xLp9Vb4Nc8Rt1Zm6Ky3Hd5Wg0Js";
const WRONG = "Ua_oEiYeBnCjDqFuGvIwMzOaPrSlThXk!?";
const [BEFORE, AFTER] = [prose(randomFor(1), 2400), prose(randomFor(2), 2400)];

/** Guesses of the secret's length, none of them all right. The first is all wrong. */
const GUESSES = [
  ...[0, 1, 2, 3, 16, SECRET.length - 1].map((right) => SECRET.slice(0, right) + WRONG.slice(right)),
  ...[1, 17, SECRET.length - 1].map((wrong) => WRONG.slice(0, wrong) + SECRET.slice(wrong)),
];

const page = (key, padding = "") => `${BEFORE}${padding}${key} ${AFTER}`;
const bytesOf = (text) => new TextEncoder().encode(text);

async function putBoth(saver, first, second) {
  await put(saver, await put(saver, at("t"), "a", { value: first }), "b", { value: second });
}

/** A run that gets `input`, and emits some texts as events. */
async function emit(saver, input, texts) {
  const graph = new StateGraph(Annotation.Root({ value: Annotation }))
    .addNode("emit", (_, { writer }) => {
      for (const text of texts) writer({ text });
      return {};
    })
    .addEdge(START, "emit")
    .compile({ checkpointer: saver });
  await (await durableThread(graph, "t").start({ value: input }, { streamMode: ["custom"] })).done;
}

const ATTACKS = {
  "in the secret's record": (saver, guess) =>
    put(saver, at("t"), "a", {}, { note: `${BEFORE.slice(0, 600)} ${SECRET} ${guess}` }),
  "in the secret's chunk": (saver, guess) =>
    put(saver, at("t"), "a", { value: `${prose(randomFor(3), 9000)} ${SECRET} ${guess}` }),
  "in the thread's metadata": (saver, guess) => saver.updateThread("t", { BEFORE, SECRET, guess }),
  "in a store's item": (saver, guess) => new EdgeStore(saver).put(["a"], "k", { BEFORE, SECRET, guess }),
  "in a later version of a text": (saver, guess) => putBoth(saver, page(SECRET), page(guess)),
  "in an earlier version of a text": (saver, guess) => putBoth(saver, page(guess), page(SECRET)),
  "in a later version of some bytes": (saver, guess) => putBoth(saver, bytesOf(page(SECRET)), bytesOf(page(guess))),
  "at the end of a text": (saver, guess) =>
    putBoth(saver, page(SECRET), BEFORE + BEFORE.slice(0, 200) + BEFORE + guess),
  "in the same text": (saver, guess) => putBoth(saver, page(SECRET), page(SECRET) + page(guess)),
  "in another message": (saver, guess) => {
    const first = new AIMessage({ id: "1", content: page(SECRET) });
    return putBoth(saver, [first], [first, new HumanMessage({ id: "2", content: page(guess) })]);
  },
  "in a run's input": (saver, guess) => emit(saver, `${BEFORE.slice(0, 600)} ${SECRET} ${guess}`, []),
  "in a run's next event": (saver, guess) => emit(saver, "", [page(SECRET), page(guess)]),
};

/** How many different sets of sizes the guesses write. A head has a stamp, whose length depends on nothing stored. */
async function outcomes(options, attack, guesses = GUESSES) {
  const found = new Set();
  for (const guess of guesses) {
    const backend = new MemoryBackend();
    const sizes = [];
    const watch = (commit) => {
      for (const { key, value } of commit.puts) if (!key.startsWith("h ")) sizes.push(value.length);
      return commit;
    };
    const watched = wrapBackend(backend, { commit: (commit) => backend.commit(watch(commit)) });
    await attack(new EdgeSaver(watched, options), guess);
    found.add(String(sizes.sort((a, b) => a - b)));
  }
  return found.size;
}

it.each(Object.entries(ATTACKS))("sizes do not show how much is right of a guess %s", async (_, attack) => {
  expect(await outcomes({}, attack)).toBeGreaterThan(1);
  expect(await outcomes(ENCRYPTED, attack)).toBe(1);
});

describe.each([
  ["prose", (length) => prose(randomFor(length), length)],
  ["one letter", (length) => "s".repeat(length)],
  [
    "random letters",
    (length) =>
      String.fromCharCode(
        ...randomFor(length)
          .bytes(length)
          .map((n) => 97 + (n % 26)),
      ),
  ],
  ["lines", (length) => TEXTS["lines of prose"](randomFor(length), length)],
])("%s in front of a secret", (_, paddingOf) => {
  it("brings no cut into it, at any length", () => {
    for (let length = 0; length < 1100; length++) {
      const start = BEFORE.length + length;
      const cuts = cutsOf(page(SECRET, paddingOf(length)));
      expect(cuts.filter((cut) => cut > start && cut <= start + SECRET.length)).toEqual([]);
    }
  });

  it("lets no size show how much of a guess is right", async () => {
    const guesses = [GUESSES[0], GUESSES[1], GUESSES[5]];
    for (let length = 0; length < 300; length += 13) {
      const padding = paddingOf(length);
      const attack = (saver, guess) => putBoth(saver, page(SECRET, padding), `${BEFORE}${BEFORE}${padding}${guess}`);
      expect(await outcomes(ENCRYPTED, attack, guesses), `${length}`).toBe(1);
      const sizes = guesses.map(
        (guess) => encodeCbor(diff(BEFORE + padding + guess, page(SECRET, padding), true)).length,
      );
      expect(new Set(sizes).size, `${length}`).toBe(1);
    }
  });
});

it("only a plain store compresses what it sends by sync", async () => {
  const traffic = async (options) => {
    const backend = new MemoryBackend();
    const hub = hubOn(() => new EdgeSaver(backend, options));
    const devices = [deviceOf(hub, memorySaver(options)), deviceOf(hub, memorySaver(options))];
    await put(devices[0].saver, at("t"), "a", { value: SECRET.repeat(300) });
    for (const device of devices) await device.sync();
    return devices.map(({ bytes }) => bytes > 300 * SECRET.length);
  };
  expect([await traffic({}), await traffic(ENCRYPTED)]).toEqual([
    [false, false],
    [true, true],
  ]);
});

it.each(Object.entries(TEXTS))("a difference by segments restores a text of %s, and is small", (_, make) => {
  const random = randomFor(1);
  const old = make(random, 40_000);
  const edited = old.slice(0, 20_000) + editText(random, old.slice(20_000, 20_200)) + old.slice(20_200);
  for (const now of [edited, `${old} and more`, old.slice(0, -50)]) expect(patch(old, diff(now, old, true))).toBe(now);
  expect(encodeCbor(diff(`${old} and more`, old, true)).length).toBeLessThan(4000);
});
