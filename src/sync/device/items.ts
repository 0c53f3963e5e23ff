import { equalBytes } from "../../base/bytes.js";
import { now } from "../../base/clock.js";
import { CheckpointError, hasCode } from "../../base/errors.js";
import { malformed } from "../../codec/cbor.js";
import {
  compareVersions,
  describeItem,
  type ItemSide,
  nextVersion,
  readItemSides,
  readVersions,
  type StoredItemSide,
  storeItemSides,
  versionKey,
} from "../../items/index.js";
import { batchesOf } from "../../storage/budget.js";
import { requireHubId } from "../../storage/format.js";
import { FOREIGN } from "../../threads/index.js";
import { batchBytesOf } from "../../threads/replication/index.js";
import { MAX_ITEM_SIDES, parseItemSides } from "../protocol.js";
import { MARKS, tagOfItem } from "../subject.js";
import { foreignChange, isOwnFailure, isTooLarge } from "./errors.js";
import { confirmationRow, decodeQuery, QUERIES } from "./links.js";
import type { PassContext, SyncFailure } from "./pass.js";

/** An item that keeps changing is left to the next pass. */
const MAX_SETBACKS = 3;
/** After so many failures that are not about an item's size or damage, the fault is taken to be the store's. */
const MAX_FAILURES = 8;

interface Waiting {
  readonly path: string;
  /** Whether the device's version is likely to win, so that the item itself goes with the request. */
  readonly offers: boolean;
  readonly setbacks: number;
}

/** The row of an item's query as it was before the hub was asked, and the tag that the feed had listed. */
interface Asked {
  readonly value: Uint8Array | undefined;
  readonly listed: string | undefined;
}

/** Records that these items are level. Resolves to those that have changed meanwhile. */
async function settle(
  { core: { records } }: PassContext,
  level: readonly StoredItemSide[],
  asked: ReadonlyMap<string, Asked>,
): Promise<string[]> {
  const { limits } = records.backend;
  const rest = [...level];
  const changed: string[] = [];
  const confirmations = level.map(({ path }) => confirmationRow({ path }));
  for (const batch of batchesOf(confirmations, { ...limits, batchRows: limits.batchRows >> 1 })) {
    const sides = rest.splice(0, batch.length);
    const isListed = sides.map(({ path, version }) => (asked.get(path)?.listed ?? "") === tagOfItem(version));
    const expect = sides.flatMap(({ path, bytes }) => [
      { key: versionKey(path), value: bytes },
      { key: QUERIES.keyOf({ path }), value: asked.get(path)?.value },
    ]);
    const deletes = sides.flatMap(({ path }, i) => [
      MARKS.keyOf({ path }),
      ...(isListed[i] ? [QUERIES.keyOf({ path })] : []),
    ]);
    const puts = await records.seal(batch.filter((_, i) => !isListed[i]));
    if (!(await records.commitInFormat({ expect, deletes, puts }))) changed.push(...sides.map(({ path }) => path));
  }
  return changed;
}

/** A put that has yet to sync goes above a version that has expired, and above the deletion of an item made apart. */
function raised({ version, item }: ItemSide, own: StoredItemSide): ItemSide | undefined {
  if (!version || version.stamp === own.version?.stamp || own.item === null) return undefined;
  const hasExpired = version.expiresAt > 0 && version.expiresAt <= now();
  const isUnrelated = item === null && version.origin !== own.version?.origin;
  return hasExpired || isUnrelated ? { ...own, version: nextVersion(version, own.item) } : undefined;
}

function failureOf(path: string, error: CheckpointError): SyncFailure {
  const message = `${describeItem(path)} could not sync. ${error.message}`;
  return { threadId: undefined, error: new CheckpointError(error.code, message, { cause: error }) };
}

/** Compares some items with the hub's in one request, which moves those that fit. Resolves to those that still wait. */
async function exchange(pass: PassContext, batch: readonly Waiting[], foreign: Set<string>): Promise<Waiting[]> {
  const { records, maxSize } = pass.core.threads.internals.session;
  const { hubId } = pass;
  const all = batch.map(({ path }) => path);
  const { values } = await records.read(all.map((path) => QUERIES.keyOf({ path })));
  const asked = new Map<string, Asked>();
  for (const [i, path] of all.entries()) {
    const value = values[i];
    asked.set(path, { value, listed: value && (await decodeQuery(records, { path }, value)).tag });
  }
  const offered = batch.flatMap(({ path, offers }) => (offers ? path : []));
  const found = await readItemSides(records, all, offered, batchBytesOf(records.backend.limits));
  requireHubId(records, hubId);
  for (const { path, version } of found) if (version?.stamp === FOREIGN) foreign.add(path);
  const ours = found.filter(({ path }) => !foreign.has(path));
  if (ours.length === 0) return [];

  const theirs = await pass.send({ kind: "items", hubId, sides: ours }, parseItemSides);
  const pairs = ours.map((own, i) => [theirs[i]?.path === own.path ? theirs[i] : malformed(), own] as const);
  const outlasting = new Set<string>();
  const winners = pairs
    .filter(([hub, own]) => compareVersions(own.version, hub.version) < 0)
    .map(([hub, own]) => {
      const above = offered.includes(own.path) ? raised(hub, own) : undefined;
      if (above) outlasting.add(own.path);
      return [above ?? hub, own] as const;
    });
  await storeItemSides(records, hubId, winners, maxSize);

  const stored = await readVersions(
    records,
    ours.map(({ path }) => path),
  );
  requireHubId(records, hubId);
  const order = stored.map(({ version }, i) => compareVersions(version, theirs[i]?.version));
  const unsettled = new Set(
    await settle(
      pass,
      stored.filter((_, i) => order[i] === 0),
      asked,
    ),
  );
  const setbacks = new Map(batch.map((each) => [each.path, each.setbacks]));
  return stored.flatMap(({ path, bytes }, i) => {
    const [hub, own] = pairs[i] as readonly [ItemSide, StoredItemSide];
    if (order[i] === 0 && !unsettled.has(path)) return [];
    // An item that had no room in either message has lost no race.
    const wasLeftOut =
      order[i] !== 0 && own.item === undefined && hub.item === undefined && equalBytes(bytes, own.bytes);
    const hasMoved = pairs.some((pair) => pair.some(({ item }) => item !== undefined));
    const count = (setbacks.get(path) ?? 0) + Number(!wasLeftOut || !hasMoved);
    return count < MAX_SETBACKS
      ? { path, offers: (order[i] as number) > 0 || outlasting.has(path), setbacks: count }
      : [];
  });
}

/** Brings items level with the hub. `changed` says of each whether it has changed here. The failures are by path. */
export async function syncItems(
  pass: PassContext,
  changed: ReadonlyMap<string, boolean>,
  onProgress: (left: number) => void,
): Promise<Map<string, SyncFailure>> {
  const waiting = [...changed].map(([path, offers]): Waiting => ({ path, offers, setbacks: 0 }));
  const failed = new Map<string, SyncFailure>();
  const foreign = new Set<string>();
  let faults = 0;
  let size = MAX_ITEM_SIDES;
  while (waiting.length > 0 && faults < MAX_FAILURES) {
    onProgress(waiting.length);
    const batch = waiting.splice(0, size);
    try {
      const left = await exchange(pass, batch, foreign);
      waiting.unshift(...left);
      size = Math.min(MAX_ITEM_SIDES, left.length > batch.length / 2 ? 2 * (batch.length - left.length + 1) : 2 * size);
    } catch (cause) {
      const error =
        cause instanceof SyntaxError ? new CheckpointError("refused", "The hub's reply is malformed.") : cause;
      if (!isOwnFailure(error)) throw error;
      // Smaller batches find the item that is at fault, so that it holds up no other.
      size = Math.ceil(batch.length / 2);
      if (batch.length > 1) waiting.unshift(...batch);
      else {
        const { path } = batch[0] as Waiting;
        failed.set(path, failureOf(path, error));
        if (!isTooLarge(error) && !hasCode(error, "limit_exceeded", "damaged")) faults++;
      }
    }
  }
  for (const path of foreign) failed.set(path, failureOf(path, foreignChange()));
  return failed;
}
