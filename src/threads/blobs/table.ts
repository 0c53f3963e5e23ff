import type { Wire } from "../../codec/cbor-encoder.js";
import { type Data, equalData, hashOf, Node } from "../../codec/data.js";
import { visitReferences } from "../../codec/wire.js";

/** A shorter string is repeated, since a reference to it would cost a read. */
export const MIN_SHARED_TEXT: number = 128;

let tableCount = 0;

/** About the bytes that a wire takes, if each of its arrays takes `perArray`. */
export function weigh(wire: Wire, perArray: number): number {
  if (typeof wire === "string" || wire instanceof Uint8Array) return wire.length + 1;
  if (!Array.isArray(wire)) return Number.isInteger(wire) ? 2 : 8;
  let weight = perArray;
  for (const part of wire as Wire[]) weight += weigh(part, perArray);
  return weight;
}

/**
 * The blobs of a thread that this saver knows, by position and by content. A table is good for one epoch of one
 * incarnation, in which no blob that it holds can be collected.
 */
export class BlobTable {
  /** About the heap that it holds on to. */
  weight = 0;
  /** The position after its highest blob. */
  end = 0;
  readonly #id = ++tableCount;
  readonly #base: BlobTable | undefined;
  readonly #blobs = new Map<number, Data>();
  readonly #strings = new Map<string, number>();
  readonly #nodes = new Map<number, [Node, number][]>();
  /** Blobs that need no other, by their longest string. */
  readonly #lenders = new Map<string, number>();
  /** Indexing hashes every byte, so it waits until a write needs it. */
  #unindexed: [position: number, data: Data, lends: boolean][] = [];

  /** With a base it is a draft: it finds what the base has, and adds nothing there until `adopt`. */
  constructor(base?: BlobTable) {
    this.#base = base;
  }

  has(position: number): boolean {
    return this.#blobs.has(position);
  }

  readonly at = (position: number): Data => this.#blobs.get(position);

  add(position: number, data: Data, wire: Wire): void {
    let lends = true;
    visitReferences(wire, position, () => {
      lends = false;
    });
    this.#enter(position, data, lends);
    this.weight += 200 + weigh(wire, 160) + (data instanceof Node ? 8 * data.values.length : 0);
  }

  /** Takes over a draft's blobs, once the store has acknowledged them. */
  adopt(draft: BlobTable): void {
    draft.#index();
    const lending = new Set(draft.#lenders.values());
    for (const [position, data] of draft.#blobs) this.#enter(position, data, lending.has(position));
    this.weight += draft.weight;
  }

  /** The position of a blob with exactly this content. */
  find(data: string | Node): number | undefined {
    if (typeof data !== "string" && data.table === this.#id) return data.position;
    const inBase = this.#base?.find(data);
    if (inBase !== undefined) return inBase;
    this.#index();
    if (typeof data === "string") return this.#strings.get(data);
    const position = this.#nodes.get(hashOf(data))?.find(([node]) => equalData(node, data))?.[1];
    if (position !== undefined) this.#remember(data, position);
    return position;
  }

  /** The position of a blob whose longest string this is. */
  findLender(text: string): number | undefined {
    if (text.length < MIN_SHARED_TEXT) return undefined;
    this.#index();
    return this.#base?.findLender(text) ?? this.#lenders.get(text);
  }

  #enter(position: number, data: Data, lends: boolean): void {
    this.#blobs.set(position, data);
    this.#remember(data, position);
    this.#unindexed.push([position, data, lends]);
    this.end = Math.max(this.end, position + 1);
  }

  #remember(data: Data, position: number): void {
    if (!(data instanceof Node)) return;
    data.table = this.#id;
    data.position = position;
  }

  #index(): void {
    if (this.#unindexed.length === 0) return;
    for (const [position, data, lends] of this.#unindexed) {
      if (typeof data === "string") this.#strings.set(data, position);
      if (data instanceof Node) {
        const alike = this.#nodes.get(hashOf(data));
        if (alike) alike.push([data, position]);
        else this.#nodes.set(hashOf(data), [[data, position]]);
      }
      const text = data instanceof Node ? data.text : data;
      if (lends && typeof text === "string" && text.length >= MIN_SHARED_TEXT) this.#lenders.set(text, position);
    }
    this.#unindexed = [];
  }
}
