/** The same direction at length 1, so that a dot product is a cosine. A vector of zeros stays so. */
export function unitVector(vector: ArrayLike<number>): Float64Array {
  const unit = Float64Array.from(vector);
  // Scaled first, since the squares of very large or very small numbers are out of range.
  let largest = 0;
  for (const value of unit) largest = Math.max(largest, Math.abs(value));
  if (largest === 0) return unit;
  let squares = 0;
  for (const value of unit) squares += (value / largest) ** 2;
  const length = Math.sqrt(squares);
  return unit.map((value) => value / largest / length);
}

/** The highest dot product of the query with one of the vectors, which lie end to end; `-Infinity` for none. */
export function bestScore(query: Float64Array, vectors: Float32Array): number {
  const dims = query.length;
  let best = -Infinity;
  for (let start = 0; start < vectors.length; start += dims) {
    let dot = 0;
    for (let i = 0; i < dims; i++) dot += (query[i] as number) * (vectors[start + i] as number);
    if (dot > best) best = dot;
  }
  return best;
}
