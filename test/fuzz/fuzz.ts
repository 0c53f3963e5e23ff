// Run as a program, so that its caller can cap its time and its heap: fuzz <records|files|values|sync> <seed> <rounds>.
// Checksums are made right after each mutation, or nothing would get past them.
import { CheckpointError, EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { concatBytes } from "../../src/base/bytes.js";
import { decodeCbor, encodeCbor } from "../../src/codec/cbor.js";
import { openRows, sealRows } from "../../src/storage/envelope.js";
import { readArchive, writeArchive } from "../../src/threads/transfer/archive.js";
import { allKeys, allRows, commit } from "../support/backends.js";
import { at, collect, exportBytes, put } from "../support/checkpoints.js";
import { forge, isCompressed } from "../support/formats.js";
import { seeded } from "../support/seeded.js";
import { addPieces, everyType, SPECIMEN, specimenReads, writeSpecimen } from "../support/specimen.js";
import { watchForAccidents } from "./accidents.js";
import { syncFuzzer } from "./sync.js";

const [target, seed, rounds] = process.argv.slice(2);
const { below, pick, bytes } = seeded(Number(seed));

const NUMBERS = [-1, 0, 1, 2, 3, 4, 5, 6, 7, 9, 14, 15, 19, 23, 33, 64, 4096, 2 ** 31, 2 ** 43, 2 ** 53 - 1, 0.5, NaN];
const NAMES = ["__proto__", "constructor", "prototype", "toString", "then", "length", "lc_kwargs", "text", "", "c2"];
/** Heads of CBOR items that claim a huge length, no length, or a meaning of their own to cbor-x. */
const HEADS = [
  [0x9a, 255, 255, 255, 255],
  [0x5b, 1, 0, 0, 0, 0, 0, 0, 0],
  [0x9f],
  [0xa1],
  [0xd8, 27],
  [0xd8, 28],
  [0xc2],
];

function strangeWire(depth = 0) {
  if (depth > 2 || below(3))
    return pick([pick(NUMBERS), below(80), pick(NAMES), pick([null, undefined, true, 7n, bytes(3)])]);
  if (below(4) === 0) return [pick([1, 8, 14, 33]), pick(NAMES), [1, "polluted", true]];
  return [below(4) ? below(8) : pick(NUMBERS), ...Array.from({ length: below(4) }, () => strangeWire(depth + 1))];
}

function mutateWire(wire) {
  if (!Array.isArray(wire) || wire.length === 0 || below(12) === 0) return strangeWire();
  const i = below(wire.length);
  const replacement = pick([[], [wire[i], wire[i]], [pick(wire)], ...Array(8).fill(undefined)]) ?? [
    mutateWire(wire[i]),
  ];
  return wire.toSpliced(i, 1, ...replacement);
}

function mutateBytes(body) {
  return Uint8Array.from(
    [...body].toSpliced(below(body.length), below(3), ...(below(2) ? pick(HEADS) : bytes(below(3)))),
  );
}

const outcomes = {};
const accidents = watchForAccidents();

/** Resolves to whether the call worked. */
async function survive(name, call) {
  const outcome = await call().then(
    () => "ok",
    (error) => {
      if (error instanceof CheckpointError) return error.code;
      throw new Error(`${name} threw something else than a CheckpointError`, { cause: error });
    },
  );
  if (accidents.length > 0) throw new Error(`${name} hid an accidental exception`, { cause: accidents[0] });
  outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  return outcome === "ok";
}

async function useThread(saver) {
  for (const [name, read] of Object.entries(specimenReads())) await survive(name, () => read(saver));
  await survive("verify", () => saver.verify(SPECIMEN));
  await survive("usage", () => saver.usage(SPECIMEN));
  await survive("copy", () => saver.copyThread(SPECIMEN, "copy"));
  await survive("put", () => put(saver, at(SPECIMEN, "b6"), "d7", { chat: ["more"] }));
  await survive("prune", () => saver.pruneThread(SPECIMEN, { keepLast: 2 }));
  await survive("delete", () => saver.deleteThread(SPECIMEN));
}

const source = new MemoryBackend();
await writeSpecimen(new EdgeSaver(source));
await addPieces(new EdgeSaver(source));
const rows = await allRows(source);
const file = [await exportBytes(new EdgeSaver(source), SPECIMEN)];
const frames = [];
for await (const { items } of readArchive(async () => file.pop())) frames.push([...items]);

async function withMutatedBody(row) {
  const [body] = await openRows([row]);
  const isChunk = row.key.startsWith("c ");
  const value = isChunk || below(3) === 0 ? mutateBytes(body) : encodeCbor(mutateWire(decodeCbor(body)));
  return (await sealRows([{ key: row.key, value }], undefined, isCompressed(row)))[0];
}

/** Half of the mutations hit its first bytes, which hold its size and its Huffman codes. */
function withMutatedCompression({ key, value }) {
  const end = below(2) ? 40 : value.length;
  return forge(key, concatBytes([value.subarray(0, 5), mutateBytes(value.subarray(5, end)), value.subarray(end)]));
}

async function fuzzRecord() {
  const mutated = below(5)
    ? await withMutatedBody(pick(rows))
    : withMutatedCompression(pick(rows.filter(isCompressed)));
  const backend = new MemoryBackend();
  await commit(backend, { puts: rows });
  await commit(backend, { puts: [mutated] });
  await useThread(new EdgeSaver(backend));
}

async function fuzzFile() {
  const changed = below(frames.length);
  const mutated = frames.map((items, i) => ({ items: i === changed ? [mutateWire(items)].flat() : items }));
  const parts = await collect(writeArchive(mutated));
  const whole = new Uint8Array(await new Blob(parts).arrayBuffer());
  const backend = new MemoryBackend();
  const saver = new EdgeSaver(backend);
  const input = below(8) ? whole : mutateBytes(whole);
  if (await survive("import", () => saver.importThread(input, { threadId: SPECIMEN }))) await useThread(saver);
  else if ((await allKeys(backend)).some((key) => key !== "f ")) throw new Error("A refused import left rows behind");
}

const MARKER = "the next item is mutated";
const samples = Object.values(everyType()).flat();

function mutateMarked(wire) {
  if (!Array.isArray(wire)) return wire;
  return wire.map((part, i) => (wire[i - 1] === MARKER ? mutateWire(part) : mutateMarked(part)));
}

/** The stored form of one typed value, which a mutation of the whole specimen seldom hits. */
async function fuzzValue() {
  const backend = new MemoryBackend();
  await put(new EdgeSaver(backend), at("t"), "a", { value: [MARKER, pick(samples)] });
  const stored = await allRows(backend);
  const bodies = await openRows(stored);
  const mutated = stored.map(({ key }, i) => ({ key, value: encodeCbor(mutateMarked(decodeCbor(bodies[i]))) }));
  await commit(backend, { puts: await sealRows(mutated) });
  await survive("read", () => new EdgeSaver(backend).getTuple(at("t")));
}

const fuzzSync = target === "sync" && (await syncFuzzer({ below, pick, mutateWire, mutateBytes, survive, useThread }));
const fuzzOnce = { records: fuzzRecord, files: fuzzFile, values: fuzzValue, sync: fuzzSync }[target];
const prototypes = () =>
  JSON.stringify([Object, Array, Error, Function].map(({ prototype }) => Reflect.ownKeys(prototype).map(String)));
const pristine = prototypes();
for (let round = 0; round < Number(rounds); round++) {
  await fuzzOnce().catch((cause) => {
    throw new Error(`Seed ${seed} fails in round ${round}`, { cause });
  });
  if (prototypes() !== pristine) throw new Error(`Seed ${seed} changes a prototype in round ${round}`);
}
console.log(JSON.stringify({ outcomes, peakMegabytes: process.resourceUsage().maxRSS / 1024 }));
