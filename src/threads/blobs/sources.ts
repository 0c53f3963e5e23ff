import { cutsOf, unitAt } from "../../codec/segments.js";
import type { Content } from "../../codec/wire.js";

// Finds the stretches of a long string or byte array that the thread has stored already, as rsync does: stored content
// is indexed at intervals, and a rolling hash tries each offset of the new content against that index. In an
// encrypted store the same search runs on whole segments, so nothing that it decides depends on a part of one.

const MULTIPLIER = 0x01000193;
/** Every JavaScript engine stores a 30-bit integer without allocating. */
const HASH_MASK = 0x3fffffff;
/** After this many offsets with no match, the search skips ahead. It is twice the stride of a 32 MB source. */
const MAX_MISSES = 32_768;
/** After this many searches, only the sources that proved useful are tried. */
const MAX_SEARCHES = 3;

/** The content of a blob that refers to no other, so that a slice of it costs one read. */
export interface Source {
  readonly position: number;
  readonly content: Content;
}

type Units = Content | readonly number[];

/** Content as the search sees it. */
interface Sequence {
  /** The content itself, or a hash for each of its segments. */
  readonly units: Units;
  /** Where each unit starts in the content. */
  readonly offsetOf: (index: number) => number;
  /** The lengths that are hashed. The long one tells places apart in repetitive text; the short fits between edits. */
  readonly windows: readonly [long: number, short: number];
  /** The distance between anchors, and twice the shortest match. It grows with the content, to bound a value's rows. */
  readonly stride: number;
}

type Indexed = Source & Sequence;

/** An indexed window of a source. `next` has the same hash, in an older source. */
export interface Anchor {
  readonly source: Indexed;
  readonly offset: number;
  readonly next: Anchor | undefined;
}

/** The new content from `start` to `end` is also in `source`, at `offset`. */
export interface Match {
  readonly source: Indexed;
  readonly offset: number;
  readonly start: number;
  readonly end: number;
}

function hashAt(content: Units, start: number, window: number): number {
  let hash = 0;
  for (let i = start; i < start + window; i++) hash = (Math.imul(hash, MULTIPLIER) + unitAt(content, i)) & HASH_MASK;
  return hash;
}

function sequenceOf(content: Content, bySegment: boolean): Sequence {
  if (!bySegment) {
    return { units: content, offsetOf: (i) => i, windows: [1024, 32], stride: Math.max(256, content.length >> 11) };
  }
  const cuts = cutsOf(content);
  const offsetOf = (i: number): number => cuts[i] as number;
  const units = cuts.slice(1).map((end, i) => hashAt(content, offsetOf(i), end - offsetOf(i)));
  return { units, offsetOf, windows: [16, 1], stride: Math.max(1, units.length >> 11) };
}

/** Adds a source to an index of anchors by hash. Of the windows that it repeats, the first is kept. */
export function indexSource(index: Map<number, Anchor>, blob: Source, bySegment: boolean): void {
  const source = { ...blob, ...sequenceOf(blob.content, bySegment) };
  const { units, windows, stride } = source;
  for (const window of windows) {
    for (let offset = 0; offset + window <= units.length; offset += Math.max(window, stride)) {
      const hash = hashAt(units, offset, window);
      const next = index.get(hash);
      if (next?.source !== source) index.set(hash, { source, offset, next });
    }
  }
}

/** The matches between `from` and `to`, all counted in units. */
function search(
  { units: content, stride }: Sequence,
  from: number,
  to: number,
  window: number,
  anchorOf: (hash: number) => Anchor | undefined,
): Match[] {
  const matches: Match[] = [];
  let outgoing = 1;
  for (let i = 0; i < window; i++) outgoing = Math.imul(outgoing, MULTIPLIER);
  for (let at = from, misses = 0, hash = 0; at + window <= to; ) {
    if (misses === 0) hash = hashAt(content, at, window);
    else {
      const change = unitAt(content, at + window - 1) - Math.imul(unitAt(content, at - 1), outgoing);
      hash = (Math.imul(hash, MULTIPLIER) + change) & HASH_MASK;
    }
    const anchor = anchorOf(hash);
    if (anchor) {
      const { source, offset } = anchor;
      const [start, end] = extend(content, source.units, at, offset - at, from, to);
      if (end - at >= window) {
        if (2 * (end - start) >= stride) {
          matches.push({ source, offset: offset + start - at, start, end });
          from = end;
        }
        at = end;
        misses = 0;
        continue;
      }
    }
    misses = (misses + 1) % MAX_MISSES;
    // A match that begins in the skipped part is extended backwards over it.
    at += misses > 0 ? 1 : (at - from) >> 2;
  }
  return matches;
}

/** The stretch around `at`, within `from` and `to`, in which `content` equals `other` at a distance of `shift`. */
function extend(
  content: Units,
  other: Units,
  at: number,
  shift: number,
  from: number,
  to: number,
): [start: number, end: number] {
  let [start, end] = [at, at];
  while (start > from && unitAt(content, start - 1) === unitAt(other, start - 1 + shift)) start--;
  while (end < to && unitAt(content, end) === unitAt(other, end + shift)) end++;
  return [start, end];
}

/**
 * The stretches of `content` that stored sources hold, in order. A source counts only if at least half of it is used,
 * since a reader fetches it whole.
 */
export function findMatches(
  content: Content,
  bySegment: boolean,
  anchorsOf: (hash: number) => Anchor | undefined,
): Match[] {
  const sequence = sequenceOf(content, bySegment);
  const { units, offsetOf, windows } = sequence;
  let isAllowed = (source: Source): boolean =>
    typeof source.content === typeof content && source.content.length <= 2 * content.length;
  for (let searches = 1; ; searches++) {
    const wasAllowed = isAllowed;
    const used = new Map<Source, number>();
    const anchorOf = (hash: number): Anchor | undefined => {
      let anchor = anchorsOf(hash);
      while (anchor && !isAllowed(anchor.source)) anchor = anchor.next;
      return anchor;
    };
    const find = (from: number, to: number, window: number): Match[] => {
      const found = search(sequence, from, to, window, anchorOf);
      for (const { source, start, end } of found)
        used.set(source, (used.get(source) ?? 0) + offsetOf(end) - offsetOf(start));
      return found;
    };
    const long = find(0, units.length, windows[0]);
    // A short match in a source that is all placed is chance, and would keep new text from becoming a source itself.
    isAllowed = (source) => wasAllowed(source) && used.get(source) !== source.content.length;
    const matches = [...long, undefined].flatMap((match, i) =>
      find(long[i - 1]?.end ?? 0, match?.start ?? units.length, windows[1]).concat(match ?? []),
    );
    isAllowed = (source) => {
      const length = used.get(source);
      return length ? 2 * length >= source.content.length : searches < MAX_SEARCHES && wasAllowed(source);
    };
    if (![...used.keys()].every(isAllowed)) continue;
    return matches.flatMap(({ source, ...match }) => {
      const [offset, start, end] = [source.offsetOf(match.offset), offsetOf(match.start), offsetOf(match.end)];
      // Two segments may have the same hash and yet differ.
      const holds = !bySegment || extend(content, source.content, start, offset - start, start, end)[1] === end;
      return holds ? { source, offset, start, end } : [];
    });
  }
}
