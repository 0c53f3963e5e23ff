// Seeded text that compresses about as well as English does, and never repeats a sentence.
import { seeded } from "./seeded.js";

export type Random = ReturnType<typeof seeded>;

/** A stream of draws for each tuple of numbers. They are mixed first, since close seeds would start alike. */
export function randomFor(...parts: number[]): Random {
  let hash = 0;
  for (const part of parts) {
    hash = Math.imul(hash ^ part, 0x85ebca6b) + 0x9e3779b9;
    hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35);
    hash ^= hash >>> 13;
  }
  return seeded(hash);
}

const COMMON = "the of and to a in is that it for was on with as be at by this not are from or but an they".split(" ");
const ONSETS = "b c d f g h l m n p r s t v w br ch cl dr gr pl pr sh st th tr".split(" ");
const VOWELS = "a e i o u a e i o ea ou".split(" ");
const ENDINGS = ["", "", "n", "r", "s", "t", "l", "d", "ng", "nt", "ly", "tion"];
const WORD_COUNT = 20_000;

const WORDS = ((random) =>
  Array.from({ length: WORD_COUNT }, (_, rank) => {
    const syllables = Array.from({ length: 1 + random.below(rank < 200 ? 2 : 3) }, () => {
      return random.pick(ONSETS) + random.pick(VOWELS);
    });
    return COMMON[rank] ?? syllables.join("") + random.pick(ENDINGS);
  }))(seeded(0));

/** Zipf's law: each rank is as likely as its inverse. */
const DRAWS = Array.from({ length: 2 ** 16 }, (_, i) => WORDS[Math.floor(WORD_COUNT ** (i / 2 ** 16)) - 1]);

/** Exactly `length` ASCII characters. */
export function prose(random: Random, length: number): string {
  const pieces: string[] = [];
  for (let size = 0; size < length; ) {
    const words = Array.from({ length: 6 + random.below(14) }, () => random.pick(DRAWS)).join(" ");
    const sentence = `${words.charAt(0).toUpperCase()}${words.slice(1)}. `.slice(0, length - size);
    pieces.push(sentence);
    size += sentence.length;
  }
  return pieces.join("");
}

export function uuid(random: Random): string {
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replaceAll("x", () => random.below(16).toString(16));
}
