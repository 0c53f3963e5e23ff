import type { RunEvent } from "./events.js";

/** How much of the stored part of a log stays in memory. Up to twice as much may, so that trimming is rare. */
const RETAINED_EVENTS = 512;
const RETAINED_BYTES = 1024 * 1024;

/** The end of a log, for readers in the writer's process. A reader who is further behind reads the store. */
export class RecentEvents {
  /** Each event, with the number of bytes that the segment had before it. */
  readonly #items: { readonly event: RunEvent; readonly offset: number }[] = [];
  /** The id just before the first event in memory. */
  #floor: string;

  constructor(floor: string) {
    this.#floor = floor;
  }

  /** The event after this id. It is `null` if there is none yet, and `undefined` if only the store has it. */
  after(id: string): RunEvent | null | undefined {
    if (id < this.#floor) return undefined;
    return this.#items[this.#items.findLastIndex(({ event }) => event.id <= id) + 1]?.event ?? null;
  }

  /** `unstored` counts the events before this one that the store does not have yet. They are never dropped. */
  add(event: RunEvent, offset: number, unstored: number): void {
    const items = this.#items;
    const stored = items.length - unstored;
    items.push({ event, offset });
    const storedBytesFrom = (i: number): number => (items[stored]?.offset ?? 0) - (items[i]?.offset ?? 0);
    if (stored <= 2 * RETAINED_EVENTS && storedBytesFrom(0) <= 2 * RETAINED_BYTES) return;
    const first = items.findIndex((_, i) => stored - i <= RETAINED_EVENTS && storedBytesFrom(i) <= RETAINED_BYTES);
    this.#floor = items.splice(0, first).at(-1)?.event.id ?? this.#floor;
  }
}
