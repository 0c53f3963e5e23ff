// Long strings and bytes that change a little at each step, for the tests and the benchmark.
import { prose, type Random } from "./prose.js";

/** Repeats `make` up to exactly `length` code units. */
function filled(length: number, make: (index: number) => string): string {
  let text = "";
  for (let i = 0; text.length < length; i++) text += make(i);
  return text.slice(0, length);
}

const unitsFrom = (first: number, count: number) => (random: Random, length: number) =>
  filled(length, () => String.fromCodePoint(first + random.below(count)));

const STATUSES = ["ok", "retrying", "failed"].map((status) => `heartbeat of the worker pool in the west: ${status}\n`);

/** Each makes exactly `length` code units of one kind of text. */
export const TEXTS = {
  "lines of prose": (random: Random, length: number) => filled(length, () => `${prose(random, 79)}\n`),
  "one long line": prose,
  "one letter": (_: Random, length: number) => "a".repeat(length),
  "one line, repeated": (_: Random, length: number) => filled(length, () => "All work and no play.\n"),
  "three lines in any order": (random: Random, length: number) => filled(length, () => random.pick(STATUSES)),
  "numbered records": (random: Random, length: number) =>
    filled(length, (i) => `{"index":${i},"kind":"measurement","unit":"degrees Celsius","value":${random.below(40)}},`),
  Chinese: unitsFrom(0x4e00, 3000),
  "surrogate pairs": unitsFrom(0x1f600, 64),
  "lone surrogates": unitsFrom(0xd800, 2048),
};

/** Replaces up to 80 code units, anywhere, with up to 80 new ones. It may cut a surrogate pair in two. */
export function editText(random: Random, text: string): string {
  const at = random.below(text.length);
  return text.slice(0, at) + prose(random, 1 + random.below(80)) + text.slice(at + random.below(80));
}

/** Like `editText`, in steps of 8 bytes, so that the result fits any typed array. */
export function editBytes(random: Random, bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const at = 8 * random.below(bytes.length / 8);
  const added = random.bytes(8 + 8 * random.below(10));
  const rest = bytes.subarray(at + 8 * random.below(10));
  const edited = new Uint8Array(at + added.length + rest.length);
  edited.set(bytes.subarray(0, at));
  edited.set(added, at);
  edited.set(rest, at + added.length);
  return edited;
}

/** Rewrites one line of a file. */
export function editLine(random: Random, file: string): string {
  const lines = file.split("\n");
  return lines.with(random.below(lines.length), prose(random, 79)).join("\n");
}
