import type { KeyRange } from "../backend/backend.js";
import { encodeKey, prefixRange } from "../backend/keys.js";

/**
 * The first part of every key says who owns the record. These letters are stored: never change or reuse one. They are
 * all lower case, since scopes store them in upper case. `ScopedBackend` owns "w".
 */
export const PREFIX = {
  // No thread needs these two, so `clear` may take them ahead of the rest.
  priority: "p",
  assistant: "n",
  activeRun: "a",
  chunk: "c",
  changed: "d",
  format: "f",
  staging: "g",
  head: "h",
  pending: "j",
  alarm: "k",
  metadata: "m",
  report: "o",
  parkedReport: "q",
  recency: "r",
  item: "s",
  thread: "t",
  due: "u",
  migrated: "v",
  sync: "y",
} as const;

/** A whole store but for some kinds of record, as one range for each kind. */
export function rangesExcept(...prefixes: readonly string[]): KeyRange[] {
  return Object.values(PREFIX).flatMap((prefix) => (prefixes.includes(prefix) ? [] : prefixRange(encodeKey(prefix))));
}
