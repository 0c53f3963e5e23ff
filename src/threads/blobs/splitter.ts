import type { Wire } from "../../codec/cbor.js";
import { type Data, hashOf, Node, sizeOf } from "../../codec/data.js";
import { BLOB, JOINED_BYTES, JOINED_TEXT, LIST, RECORD, RUN, SLICE, TEXT } from "../../codec/tags.js";
import { type Content, contentOf, MAX_RUN, nameToWire, sliceOf, toWire } from "../../codec/wire.js";
import { type BlobTable, MIN_SHARED_TEXT, MIN_SOURCE, weigh } from "./table.js";
import { endOf, growTree, type Levels, MIN_PART, type Part, runOf, wireOf } from "./tree.js";

// Which parts of a value become blobs. These sizes affect only how much is shared: readers do not depend on them.

/** A smaller value is stored inline, since a row for it would cost more than repeating it. */
const MIN_BLOB = MIN_SHARED_TEXT;
/** List items are repeated far more often, so they get a blob sooner. */
const MIN_ITEM = 48;
/** An object with more than this beside its content is shared by entry, and longer content by piece. */
const MAX_WHOLE = 2048;

/** Turns values into wire that refers to blobs, and makes the blobs that the thread lacks. It does no I/O. */
export class BlobSplitter {
  readonly #table: BlobTable;
  readonly #store: (wire: Wire) => number;
  readonly #bySegment: boolean;

  /**
   * `store` takes a new blob and returns its position, which must be higher than all before. With `bySegment`, a slice
   * is made of whole segments.
   */
  constructor(table: BlobTable, store: (wire: Wire) => number, bySegment: boolean = false) {
    this.#bySegment = bySegment;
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
    const content = contentOf(data);
    // A message that only gained an id, or had a field edited, borrows its text from the earlier form.
    const owner = this.#table.findByText(content);
    const shared = owner === undefined ? this.#byPiece(content) : [TEXT, owner];
    return this.#add(
      data,
      toWire(data, (leaf) => (leaf === content ? shared : leaf)),
    );
  }

  #add(data: Data, wire: Wire): number {
    const position = this.#store(wire);
    this.#table.add(position, data, wire);
    return position;
  }

  /** Content that is new stays whole. Otherwise it becomes slices of what is stored, and the new pieces between them. */
  #byPiece(content: Content): Wire {
    const matches = content.length > MAX_WHOLE ? this.#table.findMatches(content, this.#bySegment) : [];
    if (matches.length === 0) return content;
    const pieces: Content[] = [];
    const parts: Part[] = [];
    const add = (piece: Content, position?: number, offset = 0): void => {
      const isInline = position === undefined;
      parts.push({
        end: pieces.push(piece),
        wire: [isInline ? piece : [SLICE, position, offset, piece.length]],
        weight: isInline ? piece.length + 1 : MIN_PART,
        hash: hashOf(isInline ? piece : position + hashOf(offset)),
      });
    };
    let covered = 0;
    const addNew = (end: number): void => {
      if (end === covered) return;
      // A copy: the cache may keep the piece for longer than the content, which a slice would hold in memory.
      const piece = structuredClone(content.slice(covered, end));
      add(piece, this.#blobOfPiece(piece));
    };
    for (const { source, offset, start, end } of matches) {
      addNew(start);
      add(sliceOf(source.content, offset, offset + end - start), source.position, offset);
      covered = end;
    }
    addNew(content.length);
    const list = [LIST, ...wireOf(this.#grow({ values: pieces }, [parts]))];
    return [typeof content === "string" ? JOINED_TEXT : JOINED_BYTES, content.length, list];
  }

  #blobOfPiece(piece: Content): number | undefined {
    if (piece.length < MIN_SOURCE) {
      // Each edit leaves a whole segment, which would be repeated whenever its group changes.
      if (!this.#bySegment || typeof piece !== "string" || piece.length < MIN_BLOB) return undefined;
      const known = this.#table.findByText(piece);
      if (known !== undefined) return known;
    }
    return this.#add(piece, piece);
  }

  #byPart(node: Node): Wire {
    const levels = this.#grow(node, node.keys ? [this.#entries(node.keys, node.values)] : this.#items(node));
    this.#table.rememberSplit(node, levels);
    return [node.tag, ...wireOf(levels)];
  }

  #entries(keys: readonly string[], values: readonly Data[]): Part[] {
    return keys.map((key, i) => {
      const wire = [nameToWire(key), this.share(values[i])];
      return { end: i + 1, wire, weight: Math.max(MIN_PART, weigh(wire, 1)), hash: hashOf(key) };
    });
  }

  /** A list that extends one that was split before goes on from there, so a long chat costs only its new messages. */
  #items(list: Node): Levels {
    const levels = this.#table.findSplit(list) ?? [];
    const [[...parts] = [], ...above] = levels;
    for (let i = endOf(levels); i < list.values.length; i++) {
      const item = list.values[i];
      if (!(item instanceof Node || typeof item === "string") || sizeOf(item) < MIN_ITEM) {
        // A boolean counts as much as a small number, which keeps its groups cheap to rewrite.
        parts.push({ end: i + 1, wire: [toWire(item)], weight: Math.max(3, sizeOf(item) + 1), hash: hashOf(item) });
        continue;
      }
      const position = this.#blob(item);
      const last = runOf(parts.at(-1));
      const extendsRun = last && position === last[1] + last[2] && position % MAX_RUN !== 0;
      const start = extendsRun ? last[1] : position;
      if (extendsRun) parts.pop();
      parts.push({ end: i + 1, wire: [[RUN, start, position - start + 1]], weight: MIN_PART, hash: hashOf(start) });
    }
    return [parts, ...above];
  }

  #grow({ keys, values }: Pick<Node, "values"> & Partial<Node>, levels: Levels): Levels {
    return growTree(levels, (start, end, wire) => {
      const group = new Node(keys ? RECORD : LIST, keys?.slice(start, end), values.slice(start, end));
      return this.#table.find(group) ?? this.#add(group, [group.tag, ...wire]);
    });
  }
}

function isHeavy(node: Node): boolean {
  return node.size - contentOf(node).length > MAX_WHOLE;
}

/** Whether an object is little more than a list, like `{ messages }`, whose items will turn up again in a channel. */
function wrapsList(node: Node): boolean {
  return node.values.some(
    (value) => value instanceof Node && node.size - value.size < MIN_BLOB && (!value.keys || wrapsList(value)),
  );
}
