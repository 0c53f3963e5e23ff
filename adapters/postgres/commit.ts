// Turns a commit into the statements of one transaction. It locks each key that it expects or changes, so commits that
// share a key run one after the other, and the rest do not wait. The locks are on rows: Hyperdrive has no advisory locks.
//
// A failed expectation is not an error, which the server would log, and for which a pool would drop the connection.
// The first statement stores its verdict in a setting of the transaction, and the later ones depend on that.

import type { Commit, KeyRange } from "../../src/backend/backend.js";
import { compareKeys } from "../../src/backend/keys.js";
import { bytes, literal, values } from "./literals.js";
import { hasKey, indexedPart, inRange, keyColumns, primaryKey, type Table } from "./table.js";

type Entry = Commit["expect"][number];

const VERDICT = "langgraph.accepted";
const ACCEPTED = `current_setting('${VERDICT}')::boolean`;

/** The first statement returns `true` or `false`. */
export function commitStatements(table: Table, commit: Commit): string[] {
  const { expect, deleteRanges, deletes, puts } = commit;
  // A delete first puts NULL, which locks its key even where there is no row.
  const writes = new Map<string, Entry>();
  for (const key of deletes) writes.set(key, { key, value: undefined });
  for (const put of puts) writes.set(put.key, put);
  const changes = (key: string): boolean =>
    writes.has(key) || deleteRanges.some(({ start, end }) => key >= start && key < end);
  const nulls = keysWithoutValue([...expect, ...writes.values()]);
  return [
    check(table, inKeyOrder(expect), changes),
    ...(deleteRanges.length > 0 ? [emptyRanges(table, deleteRanges)] : []),
    ...(writes.size > 0 ? [write(table, inKeyOrder([...writes.values()]))] : []),
    ...(nulls.length > 0 ? [removeNulls(table, nulls)] : []),
  ];
}

/** Locks that are taken in one order do not deadlock. */
function inKeyOrder(entries: readonly Entry[]): Entry[] {
  return [...entries].sort((a, b) => compareKeys(a.key, b.key));
}

function keysWithoutValue(entries: readonly Entry[]): string[] {
  return [...new Set(entries.flatMap(({ key, value }) => (value ? [] : key)))];
}

/** Locks and compares what is expected, and stores the verdict. */
function check(table: Table, expect: readonly Entry[], changes: (key: string) => boolean): string {
  const matches = expect.flatMap(({ key, value }) => (value ? holdsValue(table, key, value, changes(key)) : []));
  const missing = keysWithoutValue(expect);
  if (missing.length === 0) return verdict(matches);

  // A missing row cannot be locked, but an insert of its key makes any other insert wait. It skips a key that exists.
  const insert = `INSERT INTO ${table.name} (key, digest, tail) ${values(missing.map(keyColumns))} ON CONFLICT DO NOTHING`;
  const wereMissing = `(SELECT count(*) FROM inserted) = ${missing.length}`;
  return `WITH inserted AS (${insert} RETURNING 1) ${verdict([...matches, wereMissing])}`;
}

/**
 * After a wait for the row's lock, Postgres compares its value again. Every commit expects the format record, so a row
 * that stays as it is must be shared. Overlapping commits then cost a MultiXact, which only an advisory lock would spare.
 */
function holdsValue({ name }: Table, key: string, value: Uint8Array, isChanged: boolean): string {
  return `EXISTS (SELECT FROM ${name} t WHERE ${hasKey("t", primaryKey(key))} AND t.value = ${bytes(value)}
    FOR ${isChanged ? "UPDATE" : "SHARE"})`;
}

function verdict(conditions: readonly string[]): string {
  return `SELECT set_config('${VERDICT}', (${conditions.join(" AND ") || "true"})::text, true)`;
}

/** A DELETE that waits for another commit does not see the rows which that one adds, so it repeats until none is left. */
function emptyRanges({ name }: Table, ranges: readonly KeyRange[]): string {
  const bounds = `(${values(ranges.map(({ start, end }) => `${literal(start)}, ${literal(end)}`))}) r (start, stop)`;
  const isInRange = inRange("t", "r.start", "r.stop");
  return `DO ${literal(`BEGIN
    WHILE ${ACCEPTED} AND EXISTS (SELECT FROM ${bounds}, ${name} t WHERE ${isInRange}) LOOP
      DELETE FROM ${name} t USING ${bounds} WHERE ${isInRange};
    END LOOP;
  END`)}`;
}

function write({ name }: Table, entries: readonly Entry[]): string {
  const rows = entries.map(({ key, value }) => `${keyColumns(key)}, ${bytes(value)}`);
  return `INSERT INTO ${name} (key, digest, tail, value) SELECT * FROM (${values(rows)}) r WHERE ${ACCEPTED}
    ON CONFLICT (key, digest) DO UPDATE SET value = excluded.value`;
}

/** No NULL is ever committed, so those that it sees are its own. */
function removeNulls({ name }: Table, keys: readonly string[]): string {
  return `DELETE FROM ${name} WHERE key IN (${keys.map(indexedPart).join(", ")}) AND value IS NULL`;
}
