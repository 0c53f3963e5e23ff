export interface Draws {
  readonly below: (bound: number) => number;
  readonly pick: <T>(items: ArrayLike<T>) => T;
  readonly bytes: (length: number) => Uint8Array;
  /** From none up to `most` results of `make`. */
  readonly some: <T>(most: number, make: () => T) => T[];
}

/** Random draws that a seed replays. */
export function seeded(seed: number): Draws {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  const below = (bound: number): number => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * bound);
  };
  return {
    below,
    pick: <T>(items: ArrayLike<T>) => items[below(items.length)] as T,
    bytes: (length) => new Uint8Array(length).map(() => below(256)),
    some: (most, make) => Array.from({ length: below(most + 1) }, make),
  };
}
