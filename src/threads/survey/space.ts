import type { Row } from "../../backend/backend.js";
import { decodeKey, parseOrdinal } from "../../backend/keys.js";
import { sleep } from "../../base/backoff.js";
import { unlessDamaged } from "../../base/errors.js";
import { encodeCbor, type Wire } from "../../codec/cbor.js";
import type { Data } from "../../codec/data.js";
import { BLOB, LIST } from "../../codec/tags.js";
import { type Decoded, decodeSound } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { sizeOfRows } from "../../storage/rows.js";
import { loadBlobs, References } from "../blobs/load.js";
import { catalogBytes } from "../catalog/usage.js";
import { positionOfKey, type ThreadKeys } from "../schema/keys.js";
import { parseCheckpoint, parseWrites } from "../schema/records.js";
import type { Snapshot } from "../session/snapshot.js";
import { BlobGraph, type Holding, referencesIn } from "./blob-graph.js";

/** What takes space beside the channels. `structure` is ids, versions and metadata. */
export type Overhead = "structure" | "logs" | "runs" | "sync" | "unused" | "damaged";

/** Stored bytes, which add up to the thread's `usage`. */
export interface Space {
  readonly bytes: number;
  /** About what it would take with nothing shared or compressed. */
  readonly unsharedBytes: number;
  readonly channels: ReadonlyMap<string, number>;
  readonly overhead: ReadonlyMap<Overhead, number>;
  /** A value is absent if it is damaged. */
  readonly largest: readonly (Holding & { readonly value: Data })[];
}

const LARGEST = 10;

function overheadOf(keys: ThreadKeys, key: string): Overhead {
  if (key.startsWith(keys.log())) return "logs";
  if (key.startsWith(keys.attachment()) || key === keys.intent) return "runs";
  return [keys.checkpoint(), keys.writes(), keys.order()].some((prefix) => key.startsWith(prefix))
    ? "structure"
    : "sync";
}

function addTo<Key>(sums: Map<Key, number>, key: Key, bytes: number): void {
  sums.set(key, (sums.get(key) ?? 0) + bytes);
}

/** The blobs that one channel's values, or its writes, refer to. */
interface Uses {
  readonly positions: Set<number>;
  readonly references: References;
}

/** Takes a thread's records in the order of their keys, in which the blobs come first. */
class Tally {
  readonly channels = new Map<string, number>();
  readonly overhead = new Map<Overhead, number>();
  unsharedBytes = 0;
  readonly #graph = new BlobGraph();
  readonly #inValues = new Map<string, Uses>();
  readonly #inWrites = new Map<string, Uses>();
  readonly #inFields = new Set<number>();

  add(keys: ThreadKeys, { key, value: wire, body }: Decoded<Wire>, stored: number): void {
    if (keys.isBlob(key)) return this.#graph.add(positionOfKey(key), wire, stored, body.length);
    let rest = stored;
    this.unsharedBytes += key.length + body.length;
    const addValue = (all: Map<string, Uses>, channel: string, value: Wire): void => {
      const positions = new Set<number>();
      const uses = all.get(channel) ?? { positions, references: new References((at) => positions.add(at)) };
      all.set(channel, uses);
      uses.references.add(key, value, Infinity);
      this.unsharedBytes += this.#graph.expand(referencesIn(value, Infinity));
      // A row is compressed as a whole, so each value has its share of that.
      const share = Math.floor(((stored - key.length) * encodeCbor(value).length) / body.length);
      addTo(this.channels, channel, share);
      rest -= share;
    };
    if (key.startsWith(keys.checkpoint())) {
      const record = parseCheckpoint(wire, key);
      for (const [channel, value] of record.values) addValue(this.#inValues, channel, value);
      new References((at) => this.#inFields.add(at)).add(
        key,
        [LIST, record.checkpointFields, record.metadata],
        Infinity,
      );
    } else if (key.startsWith(keys.writes())) {
      const writes = parseWrites(wire, key).calls.flatMap((call) => call.writes);
      for (const [, channel, value] of writes) addValue(this.#inWrites, channel, value);
    }
    addTo(this.overhead, overheadOf(keys, key), rest);
  }

  /** A shared blob counts once, for a field of the state if one has it: a message is also the input that brought it. */
  shareOutBlobs(isInternal: (channel: string) => boolean): Holding[] {
    const uses = [...this.#inValues, ...this.#inWrites].sort(
      ([a], [b]) => Number(isInternal(a)) - Number(isInternal(b)),
    );
    const holdings = uses.flatMap(([channel, { positions }]) => this.#graph.claim(channel, positions));
    for (const { channel, bytes } of holdings) addTo(this.channels, channel, bytes);
    for (const { bytes } of this.#graph.claim("", this.#inFields)) addTo(this.overhead, "structure", bytes);
    addTo(this.overhead, "unused", this.#graph.unclaimedBytes);
    return holdings;
  }
}

/** The stored size of each large record's chunks, by their position. */
async function chunkSizes(snapshot: Snapshot): Promise<Map<number | undefined, number>> {
  const sizes = new Map<number | undefined, number>();
  for await (const page of pagesOf(snapshot, snapshot.keys.ranges[1])) {
    for (const row of page) addTo(sizes, parseOrdinal(decodeKey(row.key)[2] ?? ""), sizeOfRows([row]));
  }
  return sizes;
}

/** Reads a whole thread, a page at a time, and says what each of its bytes is for. */
export async function measureSpace(
  snapshot: Snapshot,
  threadId: string,
  isInternal: (channel: string) => boolean,
): Promise<Space> {
  const { keys } = snapshot;
  const tally = new Tally();
  const chunks = await chunkSizes(snapshot);
  const addRow = async (row: Row): Promise<void> => {
    const onDamage = (): void => addTo(tally.overhead, "damaged", sizeOfRows([row]));
    for await (const group of decodeSound(snapshot, [row], (wire) => wire, onDamage)) {
      for (const record of group) {
        tally.add(keys, record, sizeOfRows([row]) + (chunks.get(record.chunks) ?? 0));
        chunks.delete(record.chunks);
      }
    }
  };
  for await (const page of pagesOf(snapshot, keys.ranges[0])) {
    for (const row of page) await addRow(row);
    // A store in memory never yields by itself, and a page must stay responsive.
    await sleep(0);
  }
  for (const bytes of chunks.values()) addTo(tally.overhead, "unused", bytes);
  addTo(tally.overhead, "structure", await catalogBytes(snapshot, threadId));

  const holdings = tally.shareOutBlobs(isInternal).sort((a, b) => b.bytes - a.bytes);
  const largest: Space["largest"][number][] = [];
  for (const holding of holdings.slice(0, LARGEST)) {
    const [key, wire] = [keys.blob(holding.position), [BLOB, holding.position]];
    largest.push({ ...holding, value: (await unlessDamaged(loadBlobs(snapshot, [[key, [wire]]])))?.(key, wire) });
  }
  const { channels, overhead, unsharedBytes } = tally;
  const bytes = [...channels.values(), ...overhead.values()].reduce((sum, each) => sum + each, 0);
  return { bytes, unsharedBytes, channels, overhead, largest };
}
