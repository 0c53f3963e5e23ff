import type { Wire } from "../../codec/cbor.js";
import { type Data, hashOf, Node, sizeOf } from "../../codec/data.js";
import { BLOB, GROUP, LIST, RECORD, RUN, TEXT } from "../../codec/tags.js";
import { MAX_RUN, nameToWire, toWire } from "../../codec/wire.js";
import { type BlobTable, MIN_SHARED_TEXT, weigh } from "./table.js";

// Which parts of a value become blobs. These sizes affect only how much is shared: readers do not depend on them.

/** A smaller value is stored inline, since a row for it would cost more than repeating it. */
const MIN_BLOB = MIN_SHARED_TEXT;
/** List items are repeated far more often, so they get a blob sooner. */
const MIN_ITEM = 48;
/** An object with more than this beside its longest string is shared by entry. */
const MAX_WHOLE = 2048;
/** A reference counts for more than its bytes, so that a group holds about 16. */
const MIN_PART = 24;
const GROUP_BYTES = { min: 128, mean: 256, max: 1024 };

/** Some items of a list or entries of an object, up to the index `end`, in wire form. */
interface Part {
  end: number;
  readonly wire: Wire[];
  readonly weight: number;
  /** Decides whether a group ends here. It depends on this part alone, so an edit moves no distant cut. */
  readonly hash: number;
}

/** Turns values into wire that refers to blobs, and makes the blobs that the thread lacks. It does no I/O. */
export class BlobSplitter {
  readonly #table: BlobTable;
  readonly #store: (wire: Wire) => number;

  /** `store` takes a new blob and returns its position, which must be higher than all before. */
  constructor(table: BlobTable, store: (wire: Wire) => number) {
    this.#table = table;
    this.#store = store;
  }

  share(data: Data): Wire {
    if (typeof data === "string" && data.length >= MIN_BLOB) {
      return [TEXT, this.#table.findByText(data) ?? this.#blob(data)];
    }
    if (!(data instanceof Node) || data.size < (data.keys ? MIN_BLOB : MIN_ITEM)) return toWire(data);
    const known = this.#table.find(data);
    if (known !== undefined) return [BLOB, known];
    if (data.keys && !isHeavy(data) && !wrapsList(data)) return [BLOB, this.#blob(data)];
    const wire = this.#byPart(data);
    return weigh(wire, 1) < MIN_BLOB ? wire : [BLOB, this.#add(data, wire)];
  }

  #blob(data: string | Node): number {
    const known = this.#table.find(data);
    if (known !== undefined) return known;
    if (typeof data !== "string" && isHeavy(data)) return this.#add(data, this.#byPart(data));
    // A message that only gained an id, or had a field edited, borrows its text from the earlier form.
    const longest = typeof data === "string" ? data : data.text;
    const source = this.#table.findByText(longest);
    const borrow = source === undefined ? undefined : (leaf: Wire): Wire => (leaf === longest ? [TEXT, source] : leaf);
    return this.#add(data, toWire(data, borrow));
  }

  #add(data: Data, wire: Wire): number {
    const position = this.#store(wire);
    this.#table.add(position, data, wire);
    return position;
  }

  #byPart(node: Node): Wire {
    const parts = node.keys ? this.#entries(node.keys, node.values) : this.#items(node.values);
    return [node.tag, ...this.#grouped(node, parts).flatMap((part) => part.wire)];
  }

  #entries(keys: readonly string[], values: readonly Data[]): Part[] {
    return keys.map((key, i) => {
      const wire = [nameToWire(key), this.share(values[i])];
      return { end: i + 1, wire, weight: Math.max(MIN_PART, weigh(wire, 1)), hash: hashOf(key) };
    });
  }

  #items(values: readonly Data[]): Part[] {
    const parts: Part[] = [];
    let run: { part: Part; wire: [tag: number, position: number, count: number] } | undefined;
    for (let i = 0; i < values.length; i++) {
      const item = values[i];
      if (!(item instanceof Node || typeof item === "string") || sizeOf(item) < MIN_ITEM) {
        parts.push({ end: i + 1, wire: [toWire(item)], weight: sizeOf(item) + 1, hash: hashOf(item) });
        run = undefined;
        continue;
      }
      const position = this.#table.findItem(item, i) ?? this.#blob(item);
      if (run && position === run.wire[1] + run.wire[2] && position % MAX_RUN !== 0) {
        run.wire[2]++;
        run.part.end++;
      } else {
        const wire: [number, number, number] = [RUN, position, 1];
        run = { wire, part: { end: i + 1, wire: [wire], weight: MIN_PART, hash: hashOf(position) } };
        parts.push(run.part);
      }
    }
    return parts;
  }

  /**
   * Builds a tree over a long list of parts, with a blob for each group. A change then rewrites one group on each
   * level, and not a list of parts that grows with the thread.
   */
  #grouped(node: Node, parts: Part[]): Part[] {
    if (parts.length <= 4 || parts.reduce((sum, part) => sum + part.weight, 0) < 2 * GROUP_BYTES.mean) return parts;
    const groups: Part[] = [];
    let first = 0;
    let weight = 0;
    parts.forEach((part, i) => {
      weight += part.weight;
      const cut = weight >= GROUP_BYTES.min && (part.hash >>> 0) % GROUP_BYTES.mean < part.weight;
      if (!cut && weight < GROUP_BYTES.max) return;
      const position = this.#group(node, groups.at(-1)?.end ?? 0, part.end, parts.slice(first, i + 1));
      groups.push({ end: part.end, wire: [[GROUP, position]], weight: MIN_PART, hash: hashOf(part.hash) });
      first = i + 1;
      weight = 0;
    });
    return [...this.#grouped(node, groups), ...parts.slice(first)];
  }

  #group({ keys, values }: Node, start: number, end: number, parts: readonly Part[]): number {
    const group = new Node(keys ? RECORD : LIST, keys?.slice(start, end), values.slice(start, end));
    return this.#table.find(group) ?? this.#add(group, [group.tag, ...parts.flatMap((part) => part.wire)]);
  }
}

function isHeavy(node: Node): boolean {
  return node.size - node.text.length > MAX_WHOLE;
}

/** Whether an object is little more than a list, like `{ messages }`, whose items will turn up again in a channel. */
function wrapsList(node: Node): boolean {
  return node.values.some(
    (value) => value instanceof Node && node.size - value.size < MIN_BLOB && (!value.keys || wrapsList(value)),
  );
}
