/** A stretch of a blob's content. */
export type Span = readonly [start: number, end: number];

/** All of the content, however long it is. */
export const ALL_TEXT: Span = [0, 2 ** 32];

/** Sorts spans, and joins those that touch. */
export function joinSpans(spans: readonly Span[]): Span[] {
  const joined: [number, number][] = [];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else joined.push([start, end]);
  }
  return joined;
}

/** The parts of these spans that lie within another. */
export function clipSpans(spans: readonly Span[], [from, to]: Span): Span[] {
  return spans.flatMap(([start, end]) =>
    start < to && from < end ? [[Math.max(start, from), Math.min(end, to)]] : [],
  );
}

/** Whether each of `inner` lies within one of `outer`, which must be joined. */
export function coversSpans(outer: readonly Span[], inner: readonly Span[]): boolean {
  return String(joinSpans([...outer, ...inner])) === String(outer);
}

/** What some references take from the blobs that they name. */
export class Uses {
  /** The blobs whose whole value is used. */
  readonly whole: Set<number> = new Set();
  /** For each blob, the end of each span by its start. Many versions of a text repeat the same spans. */
  readonly #spans = new Map<number, Map<number, number>>();

  add(position: number, span: Span | undefined): void {
    if (!span) return void this.whole.add(position);
    const ends = this.#spans.get(position) ?? new Map<number, number>();
    this.#spans.set(position, ends.set(span[0], Math.max(span[1], ends.get(span[0]) ?? 0)));
  }

  spansOf(position: number): Span[] {
    return joinSpans([...(this.#spans.get(position) ?? [])]);
  }
}
