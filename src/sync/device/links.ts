import type { Row } from "../../backend/backend.js";
import { decodeKey, prefixRange } from "../../backend/keys.js";
import { uniqueId } from "../../base/clock.js";
import { StaleError } from "../../base/conflict.js";
import { unlessDamaged } from "../../base/errors.js";
import { asCount, asList, asText, optional, type Wire } from "../../codec/cbor.js";
import { decodeVersion, versionKey } from "../../items/index.js";
import { batchesOf } from "../../storage/budget.js";
import { PREFIX } from "../../storage/keyspace.js";
import { pagesOf, pagesOfAll } from "../../storage/paging.js";
import type { RecordStore } from "../../storage/record-store.js";
import { plainRow } from "../../storage/rows.js";
import { headKey } from "../../threads/index.js";
import {
  decodeHead,
  linkKey,
  parseVersion,
  type Side,
  type Version,
  versionToWire,
} from "../../threads/replication/index.js";
import { type Changes, cursorToWire } from "../protocol.js";
import { commitState, STATE_KEY, type StoreState, syncKey } from "../state.js";
import { MARKS, type Subject, SubjectKeys, tagOfItem } from "../subject.js";

// What a device remembers of the hub. It only saves requests: the journals and the items' versions decide what is sent.

/** The hub's side of a thread when the two were last level. One that has expired there has a tip, and an empty tag. */
export interface Link {
  readonly tag: string;
  readonly tip?: Version | undefined;
  /** Of its metadata. */
  readonly digest?: number | undefined;
  readonly claimedBy?: string | undefined;
}

export const NO_LINK: Link = { tag: "" };

/** A reason to ask the hub about a thread or an item. */
export interface Query {
  /** The tag that the feed listed. */
  readonly tag?: string | undefined;
  readonly usedAt: number;
  /** It is level, but the feed has yet to list it so. If it never does, the hub has been restored. */
  readonly confirms?: boolean | undefined;
}

export const QUERIES: SubjectKeys = /* @__PURE__ */ new SubjectKeys(PREFIX.sync, "w");

function queryRow(subject: Subject, { tag, usedAt, confirms }: Query): Row {
  return plainRow(QUERIES.keyOf(subject), [tag, usedAt, confirms, uniqueId()]);
}

export function confirmationRow(subject: Subject): Row {
  return queryRow(subject, { usedAt: 0, confirms: true });
}

/** A damaged link counts as none, and a damaged query as one that says nothing more. */
export async function decodeLink(records: RecordStore, threadId: string, bytes: Uint8Array | undefined): Promise<Link> {
  const parse = (wire: Wire): Link => {
    const [tag, tip, digest, claimedBy] = asList(wire);
    return {
      tag: asText(tag),
      tip: optional(tip, parseVersion),
      digest: optional(digest, asCount),
      claimedBy: optional(claimedBy, asText),
    };
  };
  return (bytes && (await unlessDamaged(records.decode(linkKey(threadId), bytes, parse)))) ?? NO_LINK;
}

export async function decodeQuery(records: RecordStore, subject: Subject, bytes: Uint8Array): Promise<Query> {
  const parse = (wire: Wire): Query => {
    const [tag, usedAt, confirms] = asList(wire);
    return { tag: optional(tag, asText), usedAt: asCount(usedAt), confirms: confirms === true };
  };
  return (await unlessDamaged(records.decode(QUERIES.keyOf(subject), bytes, parse))) ?? { usedAt: 0 };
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

/** Has the device ask about all that it has of a hub which has forgotten its cursor, unless the feed lists it as level. */
async function doubtAll(records: RecordStore, state: StoreState): Promise<void> {
  for await (const links of pagesOf(records, prefixRange(syncKey("l")))) {
    const rows = links.map(({ key }) => confirmationRow({ threadId: decodeKey(key)[2] as string }));
    await write(records, state, rows);
  }
  const prefix = versionKey("");
  for await (const versions of pagesOf(records, prefixRange(prefix))) {
    const rows = versions.map(({ key }) => confirmationRow({ path: key.slice(prefix.length) }));
    await write(records, state, rows);
  }
}

/** Turns a page of the feed into queries, and only then moves the cursor past it. */
export async function noteChanges(records: RecordStore, state: StoreState, page: Changes): Promise<StoreState> {
  if (page.reset) await doubtAll(records, state);
  const { changes } = page;
  const keys = changes.flatMap(({ subject }) => [
    subject.path === undefined ? linkKey(subject.threadId) : versionKey(subject.path),
    QUERIES.keyOf(subject),
  ]);
  const { values } = keys.length > 0 ? await records.read(keys) : { values: [] };
  const rows: Row[] = [];
  for (const [i, { subject, tag, usedAt }] of changes.entries()) {
    const known =
      subject.path === undefined
        ? (await decodeLink(records, subject.threadId, values[2 * i])).tag
        : tagOfItem(await decodeVersion(records, subject.path, values[2 * i]));
    if (known !== tag) rows.push(queryRow(subject, { tag, usedAt }));
    else if (values[2 * i + 1]) rows.push({ key: QUERIES.keyOf(subject), value: new Uint8Array() });
  }
  await write(records, state, rows);
  const progress = cursorToWire(page.cursor);
  return String(progress) === String(state.progress) ? state : commitState(records, state, { ...state, progress });
}

/**
 * Records that a thread is level. `side` has the values of its link and its query, which must not have changed since
 * the hub was asked. `vouched` is the last tag that the feed has listed.
 */
export async function settle(side: Side, hub: Link, vouched: string, staysMarked: boolean): Promise<void> {
  const {
    session: { records },
    threadId,
    head,
    values,
  } = side;
  const [link, query] = [linkKey(threadId), QUERIES.keyOf({ threadId })];
  const puts = [
    ...(hub.tip ? [plainRow(link, [hub.tag, versionToWire(hub.tip), hub.digest, hub.claimedBy])] : []),
    ...(hub.tag === vouched ? [] : [confirmationRow({ threadId })]),
  ];
  const accepted = await records.commitInFormat({
    expect: [
      { key: headKey(threadId), value: head?.bytes },
      { key: link, value: values[0] },
      { key: query, value: values[1] },
    ],
    deletes: [...(staysMarked ? [] : [MARKS.keyOf({ threadId })]), link, query].filter(
      (key) => !puts.some((row) => row.key === key),
    ),
    puts: await records.seal(puts),
  });
  if (!accepted) throw new StaleError();
}

/** What has changed here or on the hub. */
export interface Pending {
  /** With the time of their last use on either side. */
  readonly threads: Map<string, number>;
  /** By path, with whether they have changed here. */
  readonly items: Map<string, boolean>;
}

/** The items that have changed here, as in `Pending`. */
export async function readChangedItems(records: RecordStore): Promise<Map<string, boolean>> {
  const items = new Map<string, boolean>();
  for await (const page of pagesOf(records, MARKS.itemRange))
    for (const { key } of page) items.set(MARKS.subjectOf(key).path as string, true);
  return items;
}

export async function readPending(records: RecordStore, withConfirmations: boolean): Promise<Pending> {
  const { threads, items }: Pending = { threads: new Map(), items: new Map() };
  const note = (threadId: string, usedAt: number): void =>
    void threads.set(threadId, Math.max(threads.get(threadId) ?? 0, usedAt));
  const readQueries = async (page: readonly Row[]): Promise<void> => {
    for (const { key, value } of page) {
      const subject = QUERIES.subjectOf(key);
      const { usedAt, confirms } = await decodeQuery(records, subject, value);
      if (confirms && !withConfirmations) continue;
      if (subject.path === undefined) note(subject.threadId, usedAt);
      else if (!items.has(subject.path)) items.set(subject.path, false);
    }
  };
  for await (const page of pagesOfAll(records, [QUERIES.range, { ...MARKS.range, limit: 256 }])) {
    if (page[0]?.key.startsWith(QUERIES.range.start)) {
      await readQueries(page);
      continue;
    }
    const subjects = page.map(({ key }) => MARKS.subjectOf(key));
    for (const { path } of subjects) if (path !== undefined) items.set(path, true);
    const ids = subjects.flatMap(({ threadId }) => threadId ?? []);
    const { values } = ids.length > 0 ? await records.read(ids.map(headKey)) : { values: [] };
    for (const [i, threadId] of ids.entries()) {
      const head = values[i] && (await unlessDamaged(decodeHead(records, threadId, values[i])));
      note(threadId, head?.activity.usedAt ?? 0);
    }
  }
  return { threads, items };
}
