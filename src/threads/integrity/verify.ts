import { prefixRange } from "../../backend/keys.js";
import { DamageError, MISSING } from "../../base/errors.js";
import type { Tick } from "../../base/progress.js";
import { decodeSound } from "../../storage/chunks.js";
import { PAGE_ROWS, pagesOf } from "../../storage/paging.js";
import { rowsOf } from "../../storage/rows.js";
import { isCheckpointKey, metadataKey, pathOfKey } from "../schema/keys.js";
import { naturalRank, parseRank } from "../schema/order.js";
import { recencyKeyOf } from "../schema/recency.js";
import type { Address } from "../schema/records.js";
import { Session } from "../session/session.js";
import { readHead, Snapshot } from "../session/snapshot.js";
import { Blame, type Problem, problemOf } from "./blame.js";
import { walkThread } from "./walk.js";

export interface Verification {
  readonly ok: boolean;
  readonly problems: Problem[];
}

/** The checkpoints that are out of id order, by their key, as the order records list them. */
async function readDisplaced(snapshot: Snapshot, blame: Blame, tick: Tick): Promise<Map<string, Address>> {
  const displaced = new Map<string, Address>();
  const addressOfOrder = (key: string): Address => {
    const [id = "", ns = ""] = pathOfKey(key);
    return { ns, id };
  };
  const onDamage = (key: string, error: DamageError): void => blame.addFault(key, error, addressOfOrder(key));
  for await (const page of pagesOf(snapshot, prefixRange(snapshot.keys.order()))) {
    for await (const group of decodeSound(snapshot, page, parseRank, onDamage)) {
      for (const { key, value: rank } of group) {
        const address = addressOfOrder(key);
        displaced.set(snapshot.keys.checkpoint(address.ns, rank), address);
      }
    }
    tick(page.length);
  }
  return displaced;
}

/** Checks the rows that no checkpoint depends on: the recency entry, the metadata and the intent. */
async function checkLooseRows(snapshot: Snapshot, threadId: string, blame: Blame): Promise<void> {
  const onDamage = (key: string, error: DamageError): void => blame.addFault(key, error, undefined);
  const keys = [recencyKeyOf(snapshot.head), metadataKey(threadId), snapshot.keys.intent] as const;
  const { values } = await snapshot.read(keys);
  // The recency entry may just have moved.
  const required = keys[0] === recencyKeyOf(snapshot.head) ? ([0, 1] as const) : ([1] as const);
  for (const i of required) if (!values[i]) onDamage(keys[i], new DamageError(keys[i], MISSING));
  for await (const _ of decodeSound(snapshot, rowsOf(keys, values), () => {}, onDamage));
}

async function findProblems(snapshot: Snapshot, threadId: string, tick: Tick): Promise<Problem[]> {
  const { keys, head } = snapshot;
  const blame = new Blame(keys);
  await checkLooseRows(snapshot, threadId, blame);
  const displaced = await readDisplaced(snapshot, blame, tick);
  const displacedKeys = new Map([...displaced].map(([key, { ns, id }]) => [keys.checkpoint(ns, naturalRank(id)), key]));
  const addressAt = (key: string): Address | undefined => {
    const [ns = "", id = ""] = pathOfKey(key);
    return keys.isBlob(key) ? undefined : (displaced.get(key) ?? { ns, id });
  };
  const seen = new Set<string>();
  const missing = (key: string, address?: Address): void => blame.addFault(key, new DamageError(key, MISSING), address);
  const onDamage = (named: string, error: DamageError): void => {
    // The ledger names a missing checkpoint by its id, which is not the key of a displaced one.
    const key = displacedKeys.get(named) ?? named;
    if (isCheckpointKey(key)) seen.add(key);
    blame.addFault(key, error.key === named ? new DamageError(key, error.problem) : error, addressAt(key));
  };

  for await (const group of walkThread(snapshot, head, onDamage)) {
    for (const { key, value: record } of group) {
      const { checkpoint } = record;
      const address = checkpoint ? { ns: checkpoint.ns, id: checkpoint.id } : addressAt(key);
      blame.addRecord(record, address);
      if (checkpoint) seen.add(key);
      if (checkpoint?.rank.offset && !displaced.has(key)) missing(keys.order(checkpoint.id, checkpoint.ns), address);
    }
    tick(group.length);
  }

  // An order record that is newer than the head names a checkpoint that the walk passed over, so look again.
  const unseen = [...displaced.keys()].filter((key) => !seen.has(key));
  for (let i = 0; i < unseen.length; i += PAGE_ROWS) {
    const page = unseen.slice(i, i + PAGE_ROWS);
    const { values } = await snapshot.read(page);
    for (const key of page.filter((_, j) => !values[j])) onDamage(key, new DamageError(key, MISSING));
  }
  if (seen.size < head.history.count) missing(keys.checkpoint());
  return blame.trace();
}

/** Reads every record that a thread needs. A fault in garbage is not reported: it can refer to rows already collected. */
export function verifyThread(session: Session, threadId: string, tick: Tick): Promise<Verification> {
  const { records } = session;
  return session.retrying(threadId, async (cache) => {
    let problems: Problem[];
    try {
      const { head } = await readHead(records, cache);
      problems = head ? await findProblems(new Snapshot(records, cache, head), threadId, tick) : [];
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      problems = [problemOf(error)];
    }
    return { ok: problems.length === 0, problems };
  });
}
