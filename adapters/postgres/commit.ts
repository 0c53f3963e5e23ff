// Turns a commit into the statements of one transaction. It locks each key that it expects or changes, so commits that
// share a key run one after the other, and the rest do not wait. The locks are on rows: Hyperdrive has no advisory locks.
//
// A failed expectation is not an error, which the server would log, and for which a pool would drop the connection.
// It clears a setting of the transaction, and the later statements then do nothing.

import type { Commit, KeyRange } from "../../src/backend/backend.js";
import { compareKeys } from "../../src/backend/keys.js";
import { bytes, text, values } from "./literals.js";
import { HAS_KEY, IN_RANGE, keyColumns, primaryKey, type Table } from "./table.js";

type Entry = Commit["expect"][number];

/** How an expected key is locked. Every commit expects the format record, so a row that stays as it is must be shared. */
type Lock = "SHARE" | "UPDATE" | "missing";

const FLAG = "langgraph.accepted";
const ACCEPTED = `current_setting('${FLAG}')::boolean`;

/** The last statement returns `t` or `f`. */
export function commitStatements(table: Table, commit: Commit): string[] {
  const { expect, deleteRanges, deletes, puts } = commit;
  // A delete first puts NULL, which locks its key even where there is no row.
  const writes = new Map<string, Entry>();
  for (const key of deletes) writes.set(key, { key, value: undefined });
  for (const put of puts) writes.set(put.key, put);
  const changes = (key: string): boolean =>
    writes.has(key) || deleteRanges.some(({ start, end }) => key >= start && key < end);
  const nulls = new Set([...expect, ...writes.values()].flatMap(({ key, value }) => (value ? [] : key)));
  return [
    `SET LOCAL ${FLAG} = true`,
    ...lockGroups(expect, changes).map(({ lock, entries }) =>
      lock === "missing" ? expectMissing(table, entries) : expectValues(table, entries, lock),
    ),
    ...(deleteRanges.length > 0 ? [emptyRanges(table, deleteRanges)] : []),
    ...(writes.size > 0 ? [write(table, inKeyOrder([...writes.values()]))] : []),
    ...(nulls.size > 0 ? [removeNulls(table, [...nulls])] : []),
    `SELECT ${ACCEPTED}`,
  ];
}

/** Locks that are taken in one order do not deadlock. */
function inKeyOrder(entries: readonly Entry[]): Entry[] {
  return [...entries].sort((a, b) => compareKeys(a.key, b.key));
}

/** Neighbors that take the same lock share a statement. */
function lockGroups(expect: readonly Entry[], changes: (key: string) => boolean): { lock: Lock; entries: Entry[] }[] {
  const groups: { lock: Lock; entries: Entry[] }[] = [];
  const missing = new Set<string>();
  for (const entry of inKeyOrder(expect)) {
    if (!entry.value) {
      // A second insert would meet the first.
      if (missing.has(entry.key)) continue;
      missing.add(entry.key);
    }
    const lock = !entry.value ? "missing" : changes(entry.key) ? "UPDATE" : "SHARE";
    const last = groups.at(-1);
    if (last?.lock === lock) last.entries.push(entry);
    else groups.push({ lock, entries: [entry] });
  }
  return groups;
}

function acceptIfCount(count: number): string {
  return `SELECT set_config('${FLAG}', (count(*) = ${count})::text, true)`;
}

/** After a wait for a row's lock, Postgres compares the value again. */
function expectValues({ name }: Table, entries: readonly Entry[], lock: Lock): string {
  const rows = entries.map(({ key, value }) => `${primaryKey(key)}, ${bytes(value)}`);
  return `${acceptIfCount(rows.length)} FROM (${values(rows)}) r (key, digest, value),
    LATERAL (SELECT FROM ${name} t WHERE ${HAS_KEY} AND t.value = r.value FOR ${lock}) t WHERE ${ACCEPTED}`;
}

/** A missing row cannot be locked, but an insert of its key makes any other insert wait. */
function expectMissing(table: Table, entries: readonly Entry[]): string {
  return `WITH held AS (${insert(table, entries)} DO NOTHING RETURNING 1) ${acceptIfCount(entries.length)} FROM held`;
}

function write(table: Table, entries: readonly Entry[]): string {
  return `${insert(table, entries)} DO UPDATE SET value = excluded.value`;
}

function insert({ name }: Table, entries: readonly Entry[]): string {
  const rows = entries.map(({ key, value }) => `${keyColumns(key)}, ${bytes(value)}`);
  return `INSERT INTO ${name} (key, digest, tail, value) SELECT * FROM (${values(rows)}) r WHERE ${ACCEPTED}
    ON CONFLICT (key, digest)`;
}

/** A DELETE that waits for another commit does not see the rows which that one adds, so it repeats until none is left. */
function emptyRanges({ name }: Table, ranges: readonly KeyRange[]): string {
  const bounds = `(${values(ranges.map(({ start, end }) => `${text(start)}, ${text(end)}`))}) r (start, stop)`;
  return `DO ${text(`BEGIN
    WHILE ${ACCEPTED} AND EXISTS (SELECT FROM ${bounds}, ${name} t WHERE ${IN_RANGE}) LOOP
      DELETE FROM ${name} t USING ${bounds} WHERE ${IN_RANGE};
    END LOOP;
  END`)}`;
}

function removeNulls({ name }: Table, keys: readonly string[]): string {
  return `DELETE FROM ${name} t USING (${values(keys.map(primaryKey))}) r (key, digest) WHERE ${HAS_KEY} AND t.value IS NULL`;
}
