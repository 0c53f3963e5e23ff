import { keyAfter, prefixRange } from "../../backend/keys.js";
import { DamageError, unlessDamaged } from "../../base/errors.js";
import type { Data } from "../../codec/data.js";
import { decodeAll, decodeSound } from "../../storage/chunks.js";
import { pagesOf } from "../../storage/paging.js";
import { rowsOf } from "../../storage/rows.js";
import { PageSizer } from "../checkpoints/page-sizer.js";
import { readField, toTuples, type Tuple } from "../checkpoints/read.js";
import { pathOfKey } from "../schema/keys.js";
import { type CheckpointRecord, parseCheckpoint } from "../schema/records.js";
import type { Session } from "../session/session.js";
import type { Snapshot } from "../session/snapshot.js";

// A thread's checkpoints for a person to look through. Unlike a listing, it goes both ways, and goes on past damage.
// A "place" is what follows the namespace in a checkpoint's key. Places sort by age, across namespaces too.

/** Neither bound gives the newest page, and `after: ""` the oldest. */
export interface PageBounds {
  readonly before?: string | undefined;
  readonly after?: string | undefined;
}

export interface Places {
  /** Newest first. */
  readonly places: readonly string[];
  readonly hasNewer: boolean;
  /** The place that follows the page, if any. */
  readonly older: string | undefined;
}

export async function readPlaces(snapshot: Snapshot, ns: string, bounds: PageBounds, size: number): Promise<Places> {
  const { start, end } = prefixRange(snapshot.keys.checkpoint(ns));
  const scan = async (from: string, to: string, limit: number, reverse: boolean): Promise<string[]> => {
    const { scans } = await snapshot.read([], from < to ? [{ start: from, end: to, limit, reverse }] : []);
    return (scans[0] ?? []).map(({ key }) => key);
  };
  let top = bounds.before === undefined ? end : start + bounds.before;
  if (bounds.after !== undefined) top = (await scan(keyAfter(start + bounds.after), end, size + 1, false))[size] ?? end;
  const places = (await scan(start, top, size + 1, true)).map((key) => key.slice(start.length));
  const hasNewer = top < end && (await scan(top, end, 1, false)).length > 0;
  // A prune may have removed the page that was being looked at.
  if (places.length === 0 && hasNewer && bounds.after === undefined)
    return readPlaces(snapshot, ns, { after: "" }, size);
  return { places: places.slice(0, size), hasNewer, older: places[size] };
}

/** A checkpoint, or what is left of one that cannot be read. */
export type Surveyed = { readonly place: string; readonly id: string; readonly parent: string | undefined } & (
  | { readonly tuple: Tuple; readonly damage?: undefined }
  | { readonly tuple?: undefined; readonly damage: DamageError }
);

async function readSome(snapshot: Snapshot, ns: string, places: readonly string[]): Promise<Surveyed[]> {
  const prefix = snapshot.keys.checkpoint(ns);
  const keys = places.map((place) => prefix + place);
  const rows = rowsOf(keys, (await snapshot.read(keys)).values);
  let records: CheckpointRecord[] = [];
  try {
    records = await decodeAll(snapshot, rows, parseCheckpoint);
    return (await toTuples(snapshot, records)).map((tuple) => {
      const place = snapshot.keys.checkpoint(ns, tuple.rank).slice(prefix.length);
      return { place, id: tuple.id, parent: tuple.parent, tuple };
    });
  } catch (damage) {
    if (!(damage instanceof DamageError)) throw damage;
    const [place = ""] = places;
    if (places.length === 1) {
      return [{ place, id: records[0]?.id ?? pathOfKey(prefix + place)[1] ?? "", parent: records[0]?.parent, damage }];
    }
    const half = places.length >> 1;
    return [
      ...(await readSome(snapshot, ns, places.slice(0, half))),
      ...(await readSome(snapshot, ns, places.slice(half))),
    ];
  }
}

/** The checkpoints at these places that still exist, with only a few large states in memory at a time. */
export async function* surveyCheckpoints(
  session: Session,
  threadId: string,
  ns: string,
  places: readonly string[],
): AsyncGenerator<Surveyed> {
  const sizer = new PageSizer();
  for (let at = 0; at < places.length; ) {
    const page = await session.read(threadId, (snapshot) =>
      sizer.read(snapshot, async (size) => {
        const found = await readSome(snapshot, ns, places.slice(at, at + size));
        session.cache.of(threadId).addedHistory();
        return { found, size };
      }),
    );
    if (!page) return;
    at += page.size;
    yield* page.found;
  }
}

export interface SubgraphCheckpoint extends Pick<CheckpointRecord, "ns" | "root"> {
  readonly metadata: Data;
}

/** The checkpoints of the namespaces below `ns`, from a place on. Damaged ones are left out. */
export async function* subgraphCheckpoints(
  snapshot: Snapshot,
  ns: string,
  from: string,
): AsyncGenerator<SubgraphCheckpoint> {
  const { keys } = snapshot;
  const start = ns === "" ? prefixRange(keys.checkpoint("")).end : keys.checkpoint(`${ns}|`).slice(0, -1);
  const end = ns === "" ? prefixRange(keys.checkpoint()).end : `${start}~~`;
  for await (const page of pagesOf(snapshot, { start, end })) {
    const rows = page.filter(({ key }) => key.slice(keys.checkpoint(pathOfKey(key)[0]).length) >= from);
    const records: CheckpointRecord[] = [];
    for await (const group of decodeSound(snapshot, rows, parseCheckpoint, () => {})) {
      records.push(...group.map(({ value }) => value));
    }
    const metadata = await unlessDamaged(readField(snapshot, records, "metadata"));
    yield* records.map((record, i) => ({ ns: record.ns, root: record.root, metadata: metadata?.[i] }));
  }
}
