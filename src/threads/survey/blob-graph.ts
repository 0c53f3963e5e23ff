import { asCount, type Wire } from "../../codec/cbor.js";
import { FIRST_MESSAGE, FIRST_VIEW, SLICE } from "../../codec/tags.js";
import { visitReferences } from "../../codec/wire.js";

// Works out what a thread's blobs are for, and what they stand for. It does no I/O.

/** `length` is set for a slice. */
export type Reference = readonly [position: number, count: number, length: number | undefined];

export function referencesIn(wire: Wire, limit: number): Reference[] {
  const references: Reference[] = [];
  visitReferences(wire, limit, (position, count, [tag, , , length]) => {
    references.push([position, count, tag === SLICE ? asCount(length) : undefined]);
  });
  return references;
}

interface Blob {
  /** The size of its rows. */
  readonly stored: number;
  readonly isMessage: boolean;
  readonly references: readonly Reference[];
  /** Its size with its references filled in, and the sum of that over it and all lower blobs. */
  readonly expanded: number;
  readonly runningTotal: number;
  isClaimed: boolean;
}

/** A message with the parts that it was the first to use, or else one blob. */
export interface Holding {
  readonly position: number;
  readonly channel: string;
  bytes: number;
}

export class BlobGraph {
  readonly #blobs = new Map<number, Blob>();
  #runningTotal = 0;

  /** Call it in the order of positions. `plain` is the size of its CBOR, before compression. */
  add(position: number, wire: Wire, stored: number, plain: number): void {
    const references = referencesIn(wire, position);
    const tag = Array.isArray(wire) ? Number(wire[0]) : 0;
    const expanded = plain + this.expand(references);
    const runningTotal = (this.#runningTotal += expanded);
    const isMessage = tag >= FIRST_MESSAGE && tag < FIRST_VIEW;
    this.#blobs.set(position, { stored, isMessage, references, expanded, runningTotal, isClaimed: false });
  }

  /** About the size of what these refer to, if nothing were shared. */
  expand(references: readonly Reference[]): number {
    return references.reduce((sum, [position, count, length]) => {
      const [first, last] = [this.#blobs.get(position), this.#blobs.get(position + count - 1)];
      return sum + (length ?? (first && last ? last.runningTotal - first.runningTotal + first.expanded : 0));
    }, 0);
  }

  /** Gives a channel the blobs that it reaches from these positions, unless an earlier call has taken them. */
  claim(channel: string, positions: Iterable<number>): Holding[] {
    const holdings: Holding[] = [];
    const open = [...positions].sort((a, b) => b - a).map((position): [number, Holding?] => [position]);
    for (let next = open.pop(); next; next = open.pop()) {
      const [position, message] = next;
      const blob = this.#blobs.get(position);
      if (!blob || blob.isClaimed) continue;
      blob.isClaimed = true;
      const holding = message ?? { position, channel, bytes: 0 };
      holding.bytes += blob.stored;
      if (!message) holdings.push(holding);
      const owner = message ?? (blob.isMessage ? holding : undefined);
      for (const [start, count] of blob.references.toReversed()) {
        for (let i = count; i-- > 0; ) open.push([start + i, owner]);
      }
    }
    return holdings;
  }

  get unclaimedBytes(): number {
    return [...this.#blobs.values()].reduce((sum, { stored, isClaimed }) => sum + (isClaimed ? 0 : stored), 0);
  }
}
