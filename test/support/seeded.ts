/** Random draws that a seed replays. */
export function seeded(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  const below = (bound: number): number => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return Math.floor(((state >>> 0) / 2 ** 32) * bound);
  };
  return {
    below,
    pick: <T>(items: ArrayLike<T>): T => items[below(items.length)],
    bytes: (length: number): Uint8Array => new Uint8Array(length).map(() => below(256)),
    /** From none up to `most` results of `make`. */
    some: <T>(most: number, make: () => T): T[] => Array.from({ length: below(most + 1) }, make),
  };
}
