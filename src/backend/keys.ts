import type { KeyRange } from "./backend.js";

// A key is a tuple of strings, each followed by a space. Only the characters from `"` to `}` stand for themselves.
// Lower ones are escaped with `!` and higher ones with `~`, so keys sort as their tuples do, by UTF-16 code unit.
const NEEDS_ESCAPE = /[^"-}]/g;
const ESCAPED = /!(..)|~(....)/g;

function escapeUnit(unit: string): string {
  const hex = unit.charCodeAt(0).toString(16);
  return unit < '"' ? `!${hex.padStart(2, "0")}` : `~${hex.padStart(4, "0")}`;
}

/** Encodes a tuple. The key of a longer tuple is the keys of its parts, joined. */
export function encodeKey(...parts: readonly string[]): string {
  let key = "";
  for (const part of parts) key += `${part.replace(NEEDS_ESCAPE, escapeUnit)} `;
  return key;
}

export function decodeKey(key: string): string[] {
  const unescapeUnit = (_: string, low?: string, high?: string): string =>
    String.fromCharCode(Number.parseInt(low ?? high ?? "", 16));
  return key
    .split(" ")
    .slice(0, -1)
    .map((part) => part.replace(ESCAPED, unescapeUnit));
}

/** A whole number as a key part that sorts by value: a letter for its length, then its digits in base 36. */
export function ordinal(value: number): string {
  const digits = value.toString(36);
  return String.fromCharCode(64 + digits.length) + digits;
}

export function parseOrdinal(part: string): number {
  return Number.parseInt(part.slice(1), 36);
}

/** A key and the keys of all longer tuples that start with it. */
export function prefixRange(key: string): KeyRange {
  return { start: key, end: `${key.slice(0, -1)}!` };
}

/** The lowest key that sorts after this one. */
export function keyAfter(key: string): string {
  return `${key} `;
}

export function compareKeys(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
