/**
 * A checkpoint's place in its thread. Nearly always that is its own id, with offset 0. One that was made under a
 * slower clock stands at an offset behind the highest id that the thread held.
 */
export interface Rank {
  readonly anchor: string;
  readonly offset: number;
}

export function naturalRank(id: string): Rank {
  return { anchor: id, offset: 0 };
}

export function sortsAfter(a: Rank, b: Rank | undefined): boolean {
  return !b || a.anchor > b.anchor || (a.anchor === b.anchor && a.offset > b.offset);
}

export interface Surroundings {
  readonly parentStored: boolean;
  /** The highest rank in the thread, and in the checkpoint's namespace. */
  readonly threadTop: Rank | undefined;
  readonly namespaceTop: Rank | undefined;
  /** The highest id that a subgraph's checkpoint has named as the step that it runs in. */
  readonly announced: string | undefined;
}

/** Where a new checkpoint goes: by its id, except that one whose parent is stored follows all that the thread holds. */
export function placeCheckpoint(id: string, { parentStored, threadTop, namespaceTop, announced }: Surroundings): Rank {
  const natural = naturalRank(id);
  if (!parentStored || !threadTop || sortsAfter(natural, threadTop)) return natural;
  // Under durability "async" a subgraph's checkpoints can overtake the one that started it. That one is late, not
  // from a slow clock. Behind them, a replay from it would find the subgraph already under way.
  if (announced !== undefined && id <= announced && sortsAfter(natural, namespaceTop)) return natural;
  return { anchor: threadTop.anchor, offset: threadTop.offset + 1 };
}
