// One small thread that uses every kind of record and value. The released stores in test/released hold it, so what
// it puts must never change: add another specimen instead.
import * as everyMessage from "@langchain/core/messages";
import { Command, Overwrite, Send } from "@langchain/langgraph/web";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { at, collect, put, text, whole } from "./checkpoints.js";
import { seeded } from "./seeded.js";

const messages = { ...everyMessage };

export const SPECIMEN = "specimen \0 ü";
const SUBGRAPH = "child:7";

export function everyType() {
  const classes = ["Human", "AI", "Tool", "System", "Chat", "Function"].flatMap((name) => [
    `${name}Message`,
    `${name}MessageChunk`,
  ]);
  const required = { Chat: { role: "r" }, Tool: { tool_call_id: "c" } };
  const views = [Uint8Array, Int8Array, Uint8ClampedArray, Uint16Array, Int16Array, Uint32Array, Int32Array];
  return {
    plain: [null, undefined, true, 0, -0, -7, 2 ** 40, 0.1, NaN, Infinity, -(2n ** 70n), "", "\ufeffé😀", "\ud800"],
    builtins: [new Date(86_400_000), /a+/gi, new URL("https://example.com/?a"), new Map([[1, new Set(["x"])]])],
    bare: Object.assign(Object.create(null), { a: 1 }),
    error: Object.defineProperty(Object.assign(new RangeError("no", { cause: "why" }), { status: 429 }), "stack", {
      value: "here",
    }),
    views: [...views, Float32Array, Float64Array].map((View) => View.of(1, 2)),
    bytes: [
      BigUint64Array.of(1n),
      BigInt64Array.of(-1n),
      new DataView(Uint8Array.of(3).buffer),
      Uint8Array.of(4).buffer,
    ],
    blobs: [new Blob(["blob"], { type: "text/plain" }), new File(["file"], "a.txt", { lastModified: 5 })],
    graph: [new Send("node", { a: 1 }), new Overwrite([1]), new DeltaSnapshot([2]), new Command({ goto: ["node"] })],
    messages: [
      ...classes.map(
        (name) => new messages[name]({ id: name, content: name, name: "n", ...required[name.slice(0, 4)] }),
      ),
      new messages.RemoveMessage({ id: "gone" }),
    ],
  };
}

/** Each checkpoint as `[id, parent, namespace, values]`, in the order that it is put. */
export function specimenCheckpoints(): [string, string | undefined, string, Record<string, unknown>][] {
  const say = (n, id = `m${n}`) => new messages.AIMessage({ id, content: text(n, 140) });
  const chat = Array.from({ length: 6 }, (_, n) => say(n));
  const numbers = Array.from({ length: 200 }, (_, n) => n + 0.5);
  const files = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`file${n}`, text(n, n === 0 ? 33_000 : 60)]));
  return [
    ["c1", undefined, "", { chat: chat.slice(0, 3), log: new DeltaSnapshot(["seed"]) }],
    ["c2", "c1", "", { chat, numbers }],
    ["c3", undefined, SUBGRAPH, { chat }],
    ["c4", "c2", "", { chat: [say(0, "renamed"), ...chat.slice(2)], files, types: everyType() }],
    // From a clock that was set back.
    ["b5", "c2", "", { chat: [...chat, say(9)], numbers }],
    ["b6", "b5", "", { chat: [...chat, say(9)], numbers: [...numbers, 1] }],
  ];
}

export async function writeSpecimen(saver, threadId = SPECIMEN) {
  for (const [id, parent, ns, values] of specimenCheckpoints()) {
    const replays = ns === "" && !values.log && { counters_since_delta_snapshot: { log: [1, 1] } };
    const config = await put(saver, at(threadId, parent, ns), id, values, {
      ...replays,
      parents: ns ? { "": "c2" } : {},
    });
    if (id === "b6") await saver.putWrites(config, [["__interrupt__", { id: "q", value: "Sure?" }]], "asker");
    else if (id !== "c4" && ns === "")
      await saver.putWrites(config, [["log", `${id} ${text(20, 140)}`]], "task", "~path");
  }
  await saver.updateThread(threadId, { title: "Specimen" });
}

/** Gives the specimen's last checkpoint a write whose text and bytes are joined from slices, groups and new pieces. */
export async function addPieces(saver, threadId = SPECIMEN) {
  const [file, bytes] = [text(30, 14_000), seeded(1).bytes(3000)];
  const edited = file.replaceAll(/(.{550})./g, "$1\ud83d") + text(31, 1100);
  const drafts = [file, bytes, edited, new Blob([bytes.subarray(0, 1500), "edit", bytes.subarray(1500)])];
  await saver.putWrites(at(threadId, "b6"), [["drafts", drafts]], "editor");
}

/** Every way to read the specimen, by name. */
export function specimenReads(threadId = SPECIMEN) {
  const history = (id) => (saver) => saver.getDeltaChannelHistory({ config: at(threadId, id), channels: ["log"] });
  return {
    latest: (saver) => saver.getTuple(at(threadId)),
    list: (saver) => collect(saver.list(whole(threadId))),
    threads: (saver) => collect(saver.listThreads()),
    "history of b6": history("b6"),
    "history of c4": history("c4"),
    ...Object.fromEntries(
      specimenCheckpoints().map(([id, , ns]) => [id, (saver) => saver.getTuple(at(threadId, id, ns))]),
    ),
  };
}
