import { asCount, asList, asText, optional, type Wire } from "../codec/cbor.js";

/** What the head said of a thread's last run in formats 1 and 2. `engine/upgrade.ts` makes run records of it. */
export interface OldNote {
  readonly wire: Wire;
  readonly outcome: "stopped" | "failed" | undefined;
  readonly error: { readonly name: string; readonly message: string } | undefined;
  /** The thread's latest checkpoint when the note was made. */
  readonly at: string | undefined;
  readonly crashes: number | undefined;
  readonly progress: number | undefined;
  /** If there is an intent, the positions that its chunks have taken. */
  readonly intent: readonly [start: number, end: number] | undefined;
  /** The runs with an event log that the last holder had. */
  readonly logged: readonly { readonly id: string; readonly log: number }[];
  readonly hasQueue: boolean;
  readonly rolledBack: boolean;
}

export function parseOldNote(wire: Wire): OldNote {
  const [outcome, error, at, crashes, progress, intent, , , logged, hasQueue, , , rolledBack] = asList(wire);
  return {
    wire,
    outcome: optional(outcome, asText) as OldNote["outcome"],
    error: optional(error, (pair) => ({ name: asText(asList(pair)[0]), message: asText(asList(pair)[1]) })),
    at: optional(at, asText),
    crashes: optional(crashes, asCount),
    progress: optional(progress, asCount),
    intent: optional(intent, (pair) => [asCount(asList(pair)[0]), asCount(asList(pair)[1])] as const),
    logged: asList(logged ?? []).map((pair) => ({ id: asText(asList(pair)[0]), log: asCount(asList(pair)[1]) })),
    hasQueue: hasQueue === true,
    rolledBack: rolledBack === true,
  };
}
