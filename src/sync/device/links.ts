import type { Row } from "../../backend/backend.js";
import { decodeKey, prefixRange } from "../../backend/keys.js";
import { uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { asCount, asList, asText, optional, type Wire } from "../../codec/cbor.js";
import { batchesOf } from "../../storage/budget.js";
import { pagesOf } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { headKey, threadOfKey } from "../../threads/index.js";
import {
  changedKey,
  decodeHead,
  parseVersion,
  type Side,
  type Version,
  versionToWire,
} from "../../threads/replication/index.js";
import { type Changes, cursorToWire } from "../protocol.js";
import { CHANGED, commitState, STATE_KEY, type StoreState, syncKey } from "../state.js";

// What a device remembers of the hub's threads. It only saves requests: the journals decide what is sent.

/** The hub's side of a thread when the two were last level. */
export interface Link {
  readonly tag: string;
  readonly tip?: Version | undefined;
  /** Of its metadata. */
  readonly digest?: number | undefined;
}

export const NO_LINK: Link = { tag: "" };

/** A reason to ask the hub about a thread. */
export interface Query {
  /** The tag that the feed listed. */
  readonly tag?: string | undefined;
  readonly usedAt: number;
  /** The thread is level, but the feed has yet to list it so. If it never does, the hub has been restored. */
  readonly confirms?: boolean | undefined;
}

export const linkKey = (threadId: string): string => syncKey("l", threadId);
export const queryKey = (threadId: string): string => syncKey("w", threadId);
const threadOfRow = ({ key }: Row): string => decodeKey(key)[2] as string;

function queryRow(threadId: string, { tag, usedAt, confirms }: Query): Row {
  return plainRow(queryKey(threadId), [tag, usedAt, confirms, uniqueId()]);
}

/** A damaged link counts as none, and a damaged query as one that says nothing more. */
export async function decodeLink(records: RecordStore, threadId: string, bytes: Uint8Array | undefined): Promise<Link> {
  const parse = (wire: Wire): Link => {
    const [tag, tip, digest] = asList(wire);
    return { tag: asText(tag), tip: optional(tip, parseVersion), digest: optional(digest, asCount) };
  };
  return (bytes && (await unlessDamaged(records.decode(linkKey(threadId), bytes, parse)))) ?? NO_LINK;
}

export async function decodeQuery(records: RecordStore, threadId: string, bytes: Uint8Array): Promise<Query> {
  const parse = (wire: Wire): Query => {
    const [tag, usedAt, confirms] = asList(wire);
    return { tag: optional(tag, asText), usedAt: asCount(usedAt), confirms: confirms === true };
  };
  return (await unlessDamaged(records.decode(queryKey(threadId), bytes, parse))) ?? { usedAt: 0 };
}

/** Puts and deletes rows, as long as no other pass has moved the cursor. A row without a value is deleted. */
async function write(records: RecordStore, state: StoreState, rows: readonly Row[]): Promise<void> {
  for (const batch of batchesOf(rows, records.backend.limits)) {
    const deletes = batch.filter(({ value }) => value.length === 0).map(({ key }) => key);
    const puts = await records.seal(batch.filter(({ value }) => value.length > 0));
    const expect = [{ key: STATE_KEY, value: state.bytes }];
    if (!(await records.commitInFormat({ expect, deletes, puts }))) throw new StaleError();
  }
}

/** Turns a page of the feed into queries, and only then moves the cursor past it. */
export async function noteChanges(records: RecordStore, state: StoreState, page: Changes): Promise<StoreState> {
  if (page.reset) {
    for await (const links of pagesOf(records, prefixRange(syncKey("l")))) {
      await write(
        records,
        state,
        links.map((link) => queryRow(threadOfRow(link), { usedAt: 0, confirms: true })),
      );
    }
  }
  const { changes } = page;
  const keys = changes.flatMap(({ threadId }) => [linkKey(threadId), queryKey(threadId)]);
  const { values } = keys.length > 0 ? await records.read(keys) : { values: [] };
  const rows: Row[] = [];
  for (const [i, { threadId, tag, usedAt }] of changes.entries()) {
    const link = await decodeLink(records, threadId, values[2 * i]);
    if (link.tag !== tag) rows.push(queryRow(threadId, { tag, usedAt }));
    else if (values[2 * i + 1]) rows.push({ key: queryKey(threadId), value: new Uint8Array() });
  }
  await write(records, state, rows);
  const progress = cursorToWire(page.cursor);
  return String(progress) === String(state.progress) ? state : commitState(records, state, { ...state, progress });
}

/**
 * Records that a thread is level. `side` has the values of its link and its query, which must not have changed since
 * the hub was asked. `vouched` is the last tag that the feed has listed.
 */
export async function settle(side: Side, hub: Link, vouched: string): Promise<void> {
  const {
    session: { records },
    threadId,
    head,
    values,
  } = side;
  const [link, query] = [linkKey(threadId), queryKey(threadId)];
  const puts = [
    ...(hub.tag ? [plainRow(link, [hub.tag, versionToWire(hub.tip), hub.digest])] : []),
    ...(hub.tag === vouched ? [] : [queryRow(threadId, { usedAt: 0, confirms: true })]),
  ];
  const accepted = await records.commitInFormat({
    expect: [
      { key: headKey(threadId), value: head?.bytes },
      { key: link, value: values[0] },
      { key: query, value: values[1] },
    ],
    deletes: [changedKey(threadId), ...[link, query].filter((key) => !puts.some((row) => row.key === key))],
    puts: await records.seal(puts),
  });
  if (!accepted) throw new StaleError();
}

/** The threads that have changed here or on the hub, with the time of their last use on either. */
export async function readPending(records: RecordStore, withConfirmations: boolean): Promise<Map<string, number>> {
  const pending = new Map<string, number>();
  for await (const page of pagesOf(records, prefixRange(syncKey("w")))) {
    for (const row of page) {
      const { usedAt, confirms } = await decodeQuery(records, threadOfRow(row), row.value);
      if (withConfirmations || !confirms) pending.set(threadOfRow(row), usedAt);
    }
  }
  for await (const page of pagesOf(records, CHANGED, { limit: 256 })) {
    const ids = page.map(({ key }) => threadOfKey(key));
    const { values } = await records.read(ids.map(headKey));
    for (const [i, threadId] of ids.entries()) {
      const head = values[i] && (await unlessDamaged(decodeHead(records, threadId, values[i])));
      pending.set(threadId, Math.max(pending.get(threadId) ?? 0, head?.activity.usedAt ?? 0));
    }
  }
  return pending;
}
