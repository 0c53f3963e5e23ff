/** The first part of every key says who owns the record. These letters are stored: never change or reuse one. */
export const PREFIX = {
  activeRun: "a",
  chunk: "c",
  format: "f",
  staging: "g",
  head: "h",
  alarm: "k",
  metadata: "m",
  priority: "p",
  recency: "r",
  item: "s",
  thread: "t",
} as const;
