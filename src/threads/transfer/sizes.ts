import { CheckpointError } from "../../base/errors.js";
import { tooLarge } from "../../codec/capture.js";
import { asCount, malformed, type Wire } from "../../codec/cbor.js";
import {
  BLOB,
  ERROR,
  FIRST_MESSAGE,
  FIRST_PROMPT,
  FIRST_VIEW,
  GROUP,
  JOINED_BYTES,
  JOINED_TEXT,
  LIST,
  RECORD,
  RUN,
  SLICE,
  TEXT,
  WEB_BLOB,
  WEB_FILE,
} from "../../codec/tags.js";
import { weigh } from "../blobs/table.js";
import { addressOf, type CheckpointRecord, type WritesRecord } from "../schema/records.js";

// References let a few bytes stand for a huge state. This measures records from outside without building their values.

/** The channel of a step's Sends, whose repeated text does not count towards the limit. */
const SENDS = "__pregel_tasks";
/** A read may take `maxValueBytes`, and this many times what the thread holds. */
export const MAX_EXPANSION: number = 256;
/** What a slot of an object counts towards a read. */
const SLOT = 3;

/** What an object counts without its slots. The figures are in proportion to the memory that V8 takes for each kind. */
function costOf(tag: Wire): number {
  if (tag === LIST || tag === RECORD) return 20;
  if (typeof tag !== "number") return 80;
  if (tag === ERROR || tag === WEB_BLOB || tag === WEB_FILE || tag >= FIRST_PROMPT) return 320;
  return tag >= FIRST_MESSAGE && tag < FIRST_VIEW ? 160 : 80;
}

/** What grows with each reference to a blob. The first two add up to a lower bound on a value's size. */
const SUMS = ["text", "structure", "copied", "builtAtMost"] as const;

type Sums = Record<(typeof SUMS)[number], number>;

/**
 * `copied` is what a read allocates for each use of a value. `built` and `joinedText` are what it allocates once, to load
 * this wire. `builtAtMost` adds those of the blobs below it, once for each way that leads there.
 */
interface Size extends Sums {
  built: number;
  joinedText: number;
  longestText: number;
  slots: number;
  /** A piece of a join adds nothing to the length that the join states. */
  readonly references: (readonly [tag: number, position: number, count: number, isPiece: boolean])[];
}

function noSums(): Sums {
  return { text: 0, structure: 0, copied: 0, builtAtMost: 0 };
}

function measure(wire: Wire): Size {
  const size: Size = { ...noSums(), built: 0, joinedText: 0, longestText: 0, slots: 0, references: [] };
  const visit = (part: Wire, isPiece: boolean): void => {
    const add = (length: number, isText: boolean): void => {
      if (isPiece) return;
      if (isText) size.longestText = Math.max(size.longestText, length);
      else size.copied += length;
      size[isText ? "text" : "structure"] += length;
    };
    if (typeof part === "string" || part instanceof Uint8Array) add(part.length, typeof part === "string");
    if (!Array.isArray(part)) return;
    const [tag, first, second, third] = part as Wire[];
    if (tag === BLOB || tag === TEXT || tag === RUN || tag === GROUP || tag === SLICE) {
      size.references.push([tag, first as number, tag === RUN ? (second as number) : 1, isPiece]);
      if (tag !== SLICE || isPiece) return;
      // It may be of text or of bytes.
      size.text += asCount(third);
      size.copied += asCount(third);
    } else if (tag === JOINED_TEXT || tag === JOINED_BYTES) {
      add(asCount(first), tag === JOINED_TEXT);
      size[tag === JOINED_TEXT ? "joinedText" : "built"] += first as number;
      visit(second, true);
    } else {
      const slots = part.length - 1;
      size.slots += slots;
      // An entry of an object is two slots, and counts at least 1.
      add(slots / 2, false);
      if (!isPiece) size.copied += costOf(tag) + (SLOT - 0.5) * slots;
      for (const each of part.slice(1)) visit(each, isPiece);
    }
  };
  visit(wire, false);
  return size;
}

/** A value that refers to blobs. `channel` is absent for a checkpoint's own fields. */
interface Value {
  readonly size: Size;
  readonly channel: string | undefined;
  readonly isWrite: boolean;
}

/** What is known of one checkpoint and its writes. */
interface Place {
  readonly values: Value[];
  parent?: string | undefined;
  channels?: readonly string[];
}

/** Takes a thread's records in any order. A blob that it was not given counts as empty. */
export class SizeCheck {
  /** About the size of what it was given. */
  bytes = 0;
  readonly #maxSize: number;
  readonly #largestValue: number;
  readonly #maxValue: number;
  readonly #blobs = new Map<number, Size>();
  readonly #places = new Map<string, Place>();

  /** `largestValue` is the sender's word. `maxValue` limits a single value, if that is to be checked. */
  constructor(maxSize: number, largestValue: number, maxValue: number) {
    this.#maxSize = maxSize;
    this.#largestValue = largestValue;
    this.#maxValue = maxValue;
  }

  addBlob(position: number, wire: Wire): void {
    this.bytes += weigh(wire, 1);
    this.#blobs.set(position, measure(wire));
  }

  addRecord(record: CheckpointRecord | WritesRecord): void {
    const { ns, id } = record;
    const place = this.#places.get(addressOf(ns, id)) ?? { values: [] };
    this.#places.set(addressOf(ns, id), place);
    const add = (wire: Wire, channel?: string): void => {
      this.bytes += weigh(wire, 1);
      const size = measure(wire);
      if (size.references.length > 0) place.values.push({ size, channel, isWrite: "calls" in record });
      else this.#limit(size, channel === SENDS);
    };
    if ("calls" in record) {
      for (const { writes } of record.calls) for (const [, channel, wire] of writes) add(wire, channel);
      return;
    }
    place.parent = record.parent && addressOf(ns, record.parent);
    place.channels = record.values.map(([channel]) => channel);
    add(record.checkpointFields);
    add(record.metadata);
    for (const [channel, wire] of record.values) add(wire, channel);
  }

  /**
   * Throws if a value is too large. Otherwise it returns the bytes that the thread must hold to justify its costliest
   * read. Call it once.
   */
  bytesNeeded(): number {
    this.#resolve();
    // Following parents and references can take long too, and counts as a read of its own.
    const allowed = this.#maxSize + MAX_EXPANSION * this.bytes;
    let [most, steps] = [0, 0];
    const read = (values: readonly Value[], withText: boolean): void => {
      let [copied, built] = [0, 0];
      for (const { size, channel } of values) {
        // Repeated text is shared in memory until something uses it, and a fan-out repeats it most.
        copied += size.copied + (withText ? size.text / (channel === SENDS ? 32 : 4) : 0);
        built += size.builtAtMost;
      }
      if (built > this.#maxSize) {
        built = 0;
        const reached = new Set<Size | undefined>(values.map(({ size }) => size));
        // The loop also visits what it adds.
        for (const size of reached) {
          built += size ? size.built + (withText ? size.joinedText : 0) : 0;
          for (const [, position, count] of size?.references ?? []) {
            for (let i = 0; i < count && steps++ <= allowed; i++) reached.add(this.#blobs.get(position + i));
          }
        }
      }
      most = Math.max(most, copied, built);
    };

    // A DeltaChannel is read from the writes of all checkpoints back to one that holds its value.
    const replays = new Map<string, Value[]>();
    for (const [address, { values }] of this.#places) {
      read(values, true);
      for (const value of values) {
        const { channel = "__" } = value;
        if (!value.isWrite || channel.startsWith("__")) continue;
        let [at, replay] = [address, replays.get(addressOf(channel, address))];
        for (let left = this.#places.size; !replay && left-- > 0 && steps++ <= allowed; ) {
          const { parent, channels } = this.#places.get(at) ?? {};
          if (!parent || channels?.includes(channel)) break;
          steps += channels?.length ?? 0;
          [at, replay] = [parent, replays.get(addressOf(channel, parent))];
        }
        replay ??= [];
        replay.push(value);
        for (const each of [address, at]) replays.set(addressOf(channel, each), replay);
      }
    }
    for (const replay of new Set(replays.values())) read(replay, false);
    return (Math.max(most, steps) - this.#maxSize) / MAX_EXPANSION;
  }

  /** Throws unless what it was given, which must be the whole thread, justifies every read. */
  check(): void {
    if (this.bytesNeeded() <= this.bytes) return;
    const message = `A read would expand it to far more than it holds, and to over ${this.#maxSize} bytes. If you trust it, raise maxValueBytes.`;
    throw new CheckpointError("limit_exceeded", message);
  }

  /** Adds to each size those of the blobs that it refers to. */
  #resolve(): void {
    const blobs = [...this.#blobs].sort(([a], [b]) => a - b);
    // The totals of the first blobs, so that a run of any length takes two look-ups.
    const totals = [noSums()];
    const below = (position: number): Sums => {
      let [low, high] = [0, totals.length - 1];
      while (low < high) {
        const middle = (low + high) >> 1;
        if ((blobs[middle]?.[0] as number) < position) low = middle + 1;
        else high = middle;
      }
      return totals[low] as Sums;
    };
    const resolve = (size: Size, isFanOut: boolean): void => {
      for (const [tag, position, count, isPiece] of size.references) {
        const [from, to, blob] = [below(position), below(position + count), this.#blobs.get(position)];
        const isWhole = !isPiece && tag !== TEXT && tag !== SLICE;
        for (const sum of SUMS) if (isWhole || sum === "builtAtMost") size[sum] += to[sum] - from[sum];
        if (tag === TEXT && !isPiece) size.text += blob?.longestText ?? 0;
        const slots = tag === GROUP ? (blob?.slots ?? 0) : count - 1;
        if (isWhole && tag === RUN) {
          size.structure += slots;
          size.copied += SLOT * slots;
        }
        size.slots += slots;
        size.built += slots;
      }
      // The cap keeps the totals exact.
      size.builtAtMost = Math.min(size.builtAtMost + size.built + size.joinedText, 2 * this.#maxSize);
      this.#limit(size, isFanOut);
    };
    // A blob refers only to lower ones, so in this order each finds its parts complete. It may be part of a fan-out.
    for (const [position, size] of blobs) {
      resolve(size, true);
      const total = { ...below(position) };
      for (const sum of SUMS) total[sum] += size[sum];
      totals.push(total);
    }
    for (const { values } of this.#places.values()) {
      for (const { size, channel, isWrite } of values) resolve(size, channel === SENDS && !isWrite);
    }
  }

  #limit({ text, structure }: Size, isFanOut: boolean): void {
    if (structure + (isFanOut ? 0 : text) > this.#maxValue) throw tooLarge("One of its values", this.#maxSize);
    if (Math.max(text, structure) > this.#largestValue) malformed();
  }
}
