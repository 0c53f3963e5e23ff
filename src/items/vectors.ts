/** The same direction at length 1, so that a dot product is a cosine. A vector of zeros stays so. */
export function unitVector(vector: ArrayLike<number>): Float64Array {
  const unit = new Float64Array(vector);
  // Scaled first, since the squares of very large or very small numbers are out of range.
  let largest = 0;
  for (let i = 0; i < unit.length; i++) largest = Math.max(largest, Math.abs(unit[i]!));
  if (largest === 0) return unit;
  let squares = 0;
  for (let i = 0; i < unit.length; i++) squares += (unit[i]! / largest) ** 2;
  const length = Math.sqrt(squares);
  for (let i = 0; i < unit.length; i++) unit[i] = unit[i]! / largest / length;
  return unit;
}

/** The highest dot product of the query with one of the vectors, which lie end to end; `-Infinity` for none. */
export function bestScore(query: Float64Array, vectors: Float32Array): number {
  const dims = query.length;
  let best = -Infinity;
  for (let start = 0; start < vectors.length; start += dims) {
    // Four sums, so that no addition waits for the one before it.
    let a = 0;
    let b = 0;
    let c = 0;
    let d = 0;
    let i = 0;
    for (let at = start; i + 3 < dims; i += 4, at += 4) {
      a += query[i]! * vectors[at]!;
      b += query[i + 1]! * vectors[at + 1]!;
      c += query[i + 2]! * vectors[at + 2]!;
      d += query[i + 3]! * vectors[at + 3]!;
    }
    for (; i < dims; i++) a += query[i]! * vectors[start + i]!;
    best = Math.max(best, a + b + c + d);
  }
  return best;
}
