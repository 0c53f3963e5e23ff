import type { Wire } from "../../codec/cbor.js";
import { type Data, equalData, hashOf, Node } from "../../codec/data.js";
import { toWire, visitReferences } from "../../codec/wire.js";

/** A shorter string is repeated, since a reference to it would cost a read. */
export const MIN_SHARED_TEXT: number = 128;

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
  /** List items and their positions, by the index at which they were last found. */
  readonly #items: [item: string | Node, position: number][] = [];
  /** Blobs that refer to no other, by their longest string. A reference to such a string costs one read. */
  readonly #byText = new Map<string, number>();
  /** Indexing hashes every byte, so it waits until a write needs it. */
  #unindexed: [position: number, data: Data, isLeaf: boolean][] = [];

  /** With a base it is a transaction's draft: it also finds the base's blobs, but adds none there until `adopt`. */
  constructor(base?: BlobTable) {
    this.#base = base;
  }

  has(position: number): boolean {
    return this.#blobs.has(position);
  }

  readonly at = (position: number): Data => this.#blobs.get(position);

  add(position: number, data: Data, wire: Wire): void {
    let isLeaf = true;
    visitReferences(wire, position, () => {
      isLeaf = false;
    });
    if (!isLeaf) this.branches.set(position, wire);
    this.#enter(position, data, isLeaf);
    this.weight += 200 + weigh(wire, 160) + (data instanceof Node ? 8 * data.values.length : 0);
  }

  /** Takes over a draft's blobs, once the store has acknowledged them. */
  adopt(draft: BlobTable): void {
    draft.#index();
    const leaves = new Set(draft.#byText.values());
    for (const [position, data] of draft.#blobs) this.#enter(position, data, leaves.has(position));
    for (const [position, wire] of draft.branches) this.branches.set(position, wire);
    for (const [position, chunks] of draft.chunks) this.chunks.set(position, chunks);
    this.weight += draft.weight;
  }

  /** Takes those of an earlier epoch's blobs that a prune has kept. */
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

  /** Like `find`, among acknowledged blobs. A chat grows at its end, so most items need only a pointer comparison. */
  findItem(item: string | Node, index: number): number | undefined {
    if (this.#base) return this.#base.findItem(item, index);
    const last = this.#items[index];
    if (last?.[0] === item) return last[1];
    const position = this.find(item);
    if (position !== undefined) this.#items[index] = [item, position];
    return position;
  }

  /** The position of a blob whose longest string this is. */
  findByText(text: string): number | undefined {
    if (text.length < MIN_SHARED_TEXT) return undefined;
    this.#index();
    return this.#base?.findByText(text) ?? this.#byText.get(text);
  }

  #enter(position: number, data: Data, isLeaf: boolean): void {
    this.#blobs.set(position, data);
    this.#unindexed.push([position, data, isLeaf]);
    this.end = Math.max(this.end, position + 1);
  }

  #index(): void {
    if (this.#unindexed.length === 0) return;
    for (const [position, data, isLeaf] of this.#unindexed) {
      if (typeof data === "string") this.#strings.set(data, position);
      if (data instanceof Node) {
        this.#positions.set(data, position);
        const alike = this.#nodes.get(hashOf(data));
        if (alike) alike.push([data, position]);
        else this.#nodes.set(hashOf(data), [[data, position]]);
      }
      const text = data instanceof Node ? data.text : data;
      if (isLeaf && typeof text === "string" && text.length >= MIN_SHARED_TEXT) this.#byText.set(text, position);
    }
    this.#unindexed = [];
  }
}
