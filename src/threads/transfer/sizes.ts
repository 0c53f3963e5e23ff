import { tooLarge } from "../../codec/capture.js";
import { asCount, type Wire } from "../../codec/cbor.js";
import { BLOB, GROUP, JOINED_BYTES, JOINED_TEXT, RUN, SLICE, TEXT } from "../../codec/tags.js";
import type { LedgerEntry } from "../integrity/ledger.js";
import { positionOfKey, type ThreadKeys } from "../schema/keys.js";

/** The channel of a step's Sends, whose repeated text does not count towards the limit. */
const SENDS = "__pregel_tasks";

/** A lower bound on the size of a value, in two parts: its strings, and all that a read must allocate anew. */
interface Size {
  text: number;
  structure: number;
  longestText: number;
  /** The blobs that are yet to be added. */
  readonly references: (readonly [tag: number, position: number, count: number])[];
}

function measure(wire: Wire, size: Size = { text: 0, structure: 0, longestText: 0, references: [] }): Size {
  const addText = (length: number): void => {
    size.text += length;
    size.longestText = Math.max(size.longestText, length);
  };
  if (typeof wire === "string") addText(wire.length);
  else if (wire instanceof Uint8Array) size.structure += wire.length;
  else if (Array.isArray(wire)) {
    const [tag, ...parts] = wire as Wire[];
    if (tag === BLOB || tag === TEXT || tag === RUN || tag === GROUP) {
      size.references.push([tag, parts[0] as number, tag === RUN ? (parts[1] as number) : 1]);
    } else if (tag === JOINED_TEXT) addText(asCount(parts[0]));
    else if (tag === JOINED_BYTES) size.structure += asCount(parts[0]);
    else if (tag === SLICE) addText(asCount(parts[2]));
    else {
      // An entry of an object is two parts, and counts at least 1.
      size.structure += parts.length / 2;
      for (const part of parts) measure(part, size);
    }
  }
  return size;
}

/**
 * Checks the values of a dump whose header gives a largest value over the limit. That may be a fan-out, which is
 * allowed, or a value that has since been pruned.
 */
export class SizeCheck {
  readonly #keys: ThreadKeys;
  readonly #blobs = new Map<number, Size>();
  readonly #values: [size: Size, isFanOut: boolean][] = [];

  constructor(keys: ThreadKeys) {
    this.#keys = keys;
  }

  add({ key, values, checkpoint }: LedgerEntry): void {
    const sends = checkpoint?.values.find(([channel]) => channel === SENDS)?.[1];
    if (this.#keys.isBlob(key)) this.#blobs.set(positionOfKey(key), measure(values[0]));
    else for (const wire of values) this.#values.push([measure(wire), Array.isArray(wire) && wire === sends]);
  }

  /** Call it once the ledger has found every blob. */
  check(maxSize: number): void {
    // A blob refers only to lower ones, so in this order each finds its parts complete. It may be part of a fan-out.
    const blobs = [...this.#blobs].sort(([a], [b]) => a - b).map(([, size]) => [size, true] as const);
    for (const [size, isFanOut] of [...blobs, ...this.#values]) {
      for (const [tag, position, count] of size.references) {
        for (let i = 0; i < count && size.structure <= maxSize; i++) {
          const blob = this.#blobs.get(position + i) as Size;
          size.text += tag === TEXT ? blob.longestText : blob.text;
          if (tag !== TEXT) size.structure += blob.structure + Number(i > 0);
        }
      }
      if (size.structure + (isFanOut ? 0 : size.text) > maxSize) throw tooLarge("One of its values", maxSize);
    }
  }
}
