import type { Wire } from "../../codec/cbor.js";
import { type Data, equalData, hashOf, Node } from "../../codec/data.js";
import { type Content, contentOf, joinedLength, toWire, visitReferences } from "../../codec/wire.js";
import { isIntact, keptSpans } from "./remnant.js";
import { type Anchor, findMatches, indexSource, type Match, type Source } from "./sources.js";
import type { Levels } from "./tree.js";
import { clipSpans, type Span } from "./uses.js";

/** A shorter string is repeated, since a reference to it would cost a read. */
export const MIN_SHARED_TEXT: number = 128;
/** Shorter content is never sliced. A new piece that is shorter is repeated, so that appends do not each add a row. */
export const MIN_SOURCE: number = 1024;

/** About the bytes that a wire takes, if each of its arrays takes `perArray`. */
export function weigh(wire: Wire, perArray: number): number {
  if (typeof wire === "string" || wire instanceof Uint8Array) return wire.length + 1;
  if (!Array.isArray(wire)) return Number.isInteger(wire) ? 2 : 8;
  let weight = perArray;
  for (const part of wire as Wire[]) weight += weigh(part, perArray);
  return weight;
}

/**
 * The cached blobs of a thread, by position and by content. A table is valid for one epoch of one incarnation,
 * during which garbage collection removes none of them.
 */
export class BlobTable {
  /** An estimate of the bytes of heap that it holds. */
  weight = 0;
  /** The position after its highest blob. */
  end = 0;
  /** The position of the chunks of each blob that has some. */
  readonly chunks: Map<number, number> = new Map();
  /** The stored form of each blob that refers to others, so that garbage collection need not read it. */
  readonly branches: Map<number, Wire> = new Map();
  readonly #base: BlobTable | undefined;
  readonly #blobs = new Map<number, Data>();
  readonly #strings = new Map<string, number>();
  readonly #nodes = new Map<number, [Node, number][]>();
  /** Nodes that were looked up before, which spares comparing a long chat item by item on every put. */
  readonly #positions = new WeakMap<Node, number>();
  /** Blobs by their longest string, unless they borrow it. So references to a string form no chain. */
  readonly #byText = new Map<string, number>();
  /** Indexing hashes every byte, so it waits until a write needs it. */
  #unindexed: [position: number, data: Data, ownsContent: boolean][] = [];
  readonly #anchors = new Map<number, Anchor>();
  /** These are indexed only once long content is written, which most chats never do. */
  readonly #sources: Source[] = [];
  /** What each remnant has kept of its content. */
  readonly #remnants = new Map<number, readonly Span[]>();
  /** How lists were split, by the key in their `progress`. */
  readonly #splits = new WeakMap<object, Levels>();
  /** What a draft hands to its base. */
  readonly #changes: ((base: BlobTable) => void)[] = [];

  /** With a base it is a transaction's draft: it also finds the base's blobs, but adds none there until `adopt`. */
  constructor(base?: BlobTable) {
    this.#base = base;
  }

  has(position: number): boolean {
    return this.#blobs.has(position);
  }

  positions(): number[] {
    return [...this.#blobs.keys()];
  }

  readonly at = (position: number): Data => this.#blobs.get(position);

  add(position: number, data: Data, wire: Wire): void {
    let isLeaf = true;
    visitReferences(wire, position, () => {
      isLeaf = false;
    });
    // Joined text counts in full: an engine copies its pieces into one as soon as anyone reads it.
    const joined = joinedLength(wire);
    const content = contentOf(data);
    this.weight += 200 + weigh(wire, 160) + joined + (data instanceof Node ? 8 * data.values.length : 0);
    this.end = Math.max(this.end, position + 1);
    this.#blobs.set(position, data);
    const kept = keptSpans(wire);
    if (kept) this.#remnants.set(position, kept);
    this.#unindexed.push([position, data, isIntact(wire) && (isLeaf || joined > 0)]);
    if (!isLeaf) this.branches.set(position, wire);
    else if (content.length >= MIN_SOURCE) this.#sources.push({ position, content });
    if (this.#base) this.#changes.push((base) => base.add(position, data, wire));
  }

  /** Takes over a draft's blobs, once the store has acknowledged them. */
  adopt(draft: BlobTable): void {
    for (const change of draft.#changes) change(this);
    for (const [position, chunks] of draft.chunks) this.chunks.set(position, chunks);
  }

  /** Takes those of another table's blobs that still stand, such as the ones that a prune has kept. */
  inherit(earlier: BlobTable, kept: Iterable<number>): void {
    for (const position of [...kept].sort((a, b) => a - b)) {
      if (this.has(position) || !earlier.has(position)) continue;
      const data = earlier.at(position);
      const chunks = earlier.chunks.get(position);
      this.add(position, data, earlier.branches.get(position) ?? toWire(data));
      if (chunks !== undefined) this.chunks.set(position, chunks);
    }
  }

  /** The position of a blob with exactly this content. */
  find(data: string | Node): number | undefined {
    const inBase = this.#base?.find(data);
    if (inBase !== undefined) return inBase;
    this.#index();
    if (typeof data === "string") return this.#strings.get(data);
    const known = this.#positions.get(data);
    if (known !== undefined) return known;
    const position = this.#nodes.get(hashOf(data))?.find(([node]) => equalData(node, data))?.[1];
    if (position !== undefined) this.#positions.set(data, position);
    return position;
  }

  /** The position of a blob whose longest string this is. */
  findByText(text: Content): number | undefined {
    if (typeof text !== "string" || text.length < MIN_SHARED_TEXT) return undefined;
    this.#index();
    return this.#base?.findByText(text) ?? this.#byText.get(text);
  }

  /** The stretches of some content that blobs already hold. */
  findMatches(content: Content, bySegment: boolean): Match[] {
    const stored = this.#base ?? this;
    for (const table of [stored, this]) {
      const before = table.#anchors.size;
      for (const source of table.#sources.splice(0)) indexSource(table.#anchors, source, bySegment);
      table.weight += 100 * (table.#anchors.size - before);
    }
    if (stored.#anchors.size + this.#anchors.size === 0) return [];
    const matches = findMatches(content, bySegment, (hash) => stored.#anchors.get(hash) ?? this.#anchors.get(hash));
    return matches.flatMap((match) => {
      const { source, offset, start, end } = match;
      const kept = stored.#remnants.get(source.position);
      if (!kept) return match;
      // Zeros can match what a prune has erased, and a store that syncs with this one may still have other content there.
      const spans = clipSpans(kept, [offset, offset + end - start]);
      return spans.map(([from, to]) => ({
        source,
        offset: from,
        start: start + from - offset,
        end: start + to - offset,
      }));
    });
  }

  /** How the first items of a list were split, unless that was for another table or a failed transaction. */
  findSplit(list: Node): Levels | undefined {
    const split = list.progress?.split;
    return split && (this.#splits.get(split) ?? this.#base?.findSplit(list));
  }

  rememberSplit(node: Node, levels: Levels): void {
    if (!node.progress) return;
    const split = {};
    node.progress = { ...node.progress, split };
    this.#splits.set(split, levels);
    this.#changes.push((base) => base.#splits.set(split, levels));
  }

  #index(): void {
    if (this.#unindexed.length === 0) return;
    for (const [position, data, ownsContent] of this.#unindexed) {
      if (typeof data === "string") this.#strings.set(data, position);
      if (data instanceof Node) {
        this.#positions.set(data, position);
        const alike = this.#nodes.get(hashOf(data));
        if (alike) alike.push([data, position]);
        else this.#nodes.set(hashOf(data), [[data, position]]);
      }
      const text = contentOf(data);
      if (ownsContent && typeof text === "string" && text.length >= MIN_SHARED_TEXT) this.#byText.set(text, position);
    }
    this.#unindexed = [];
  }
}
