// Turns a read or a commit into a few statements. D1 allows 100 parameters, so many rows go as one JSON object.
// CROSS JOIN makes SQLite walk that object and look up the table, never the reverse.
//
// Bytes travel as hex, because D1 sends a BLOB as a JSON array of numbers, which is several times slower. Base64 would
// be shorter, but SQLite cannot decode it, so it would also have to be stored, and take a third more space.

import { bytesToHex } from "@noble/ciphers/utils.js";
import type { Commit, ReadRequest, Row, Scan } from "../../src/backend/backend.js";

export interface Statement {
  readonly sql: string;
  readonly params: readonly (string | number | null)[];
}

/** A row from a read. `slot` is an index into the request's scans if `key` is set, and into its keys otherwise. */
export interface FoundRow {
  readonly slot: string;
  readonly key?: string;
  readonly hex: string;
}

type Entry = readonly [name: string | number, value: unknown];

/** Keys and hex are ASCII, so a character is a byte. */
const MAX_PARAMETER_BYTES = 2_000_000;
/** D1 bills each member of a JSON object as a row read, so a few keys or rows are bound one by one. */
const MAX_BOUND = 8;
/** D1 allows a compound SELECT five terms. */
const MAX_BOUND_READS = 5;

export function readStatements(table: string, { keys, scans }: ReadRequest): Statement[] {
  const statements = keyStatements(table, keys);
  for (const { reverse, limit, ranges } of groupScans(scans)) {
    statements.push(...bindEntries(scanQuery(table, reverse), ranges, reverse ? limit - 1 : limit));
  }
  return statements;
}

export function commitStatements(table: string, { expect, deleteRanges, deletes, puts }: Commit): Statement[] {
  return [
    ...expectStatements(table, expect),
    ...bindEntries(
      `DELETE FROM ${table} WHERE key IN
        (SELECT t.key FROM json_each(?1) j CROSS JOIN ${table} t ON t.key >= j.key AND t.key < j.value)`,
      deleteRanges.map(({ start, end }) => [start, end]),
    ),
    ...deleteStatements(table, deletes),
    ...putStatements(table, puts),
  ];
}

function keyStatements(table: string, keys: readonly string[]): Statement[] {
  if (keys.length === 0 || keys.length > MAX_BOUND_READS) {
    const sql = `SELECT j.key AS slot, hex(t.value) AS hex FROM json_each(?1) j CROSS JOIN ${table} t ON t.key = j.value`;
    return bindEntries(sql, keys.entries());
  }
  const terms = keys.map((_, slot) => `SELECT '${slot}' AS slot, hex(t.value) AS hex FROM ${table} t WHERE t.key = ?`);
  return [{ sql: terms.join(" UNION ALL "), params: keys }];
}

function deleteStatements(table: string, keys: readonly string[]): Statement[] {
  const remove = `DELETE FROM ${table} WHERE key IN`;
  return keys.length === 0 || keys.length > MAX_BOUND
    ? bindEntries(`${remove} (SELECT j.value FROM json_each(?1) j)`, keys.entries())
    : [{ sql: `${remove} (${keys.map(() => "?").join(", ")})`, params: keys }];
}

function putStatements(table: string, rows: readonly Row[]): Statement[] {
  const replace = `REPLACE INTO ${table} (key, value)`;
  if (rows.length === 0 || rows.length > MAX_BOUND) {
    return bindEntries(`${replace} SELECT j.key, unhex(j.value) FROM json_each(?1) j`, hexEntries(rows));
  }
  const params = rows.flatMap(({ key, value }) => [key, bytesToHex(value)]);
  return [{ sql: `${replace} VALUES ${rows.map(() => "(?, unhex(?))").join(", ")}`, params }];
}

/** Compare-and-swap. Only an error rolls a batch back, so a value that differs inserts a NULL key, which fails. */
function expectStatements(table: string, expect: Commit["expect"]): Statement[] {
  const fail = `INSERT INTO ${table} (key, value) SELECT NULL, x''`;
  const differs = (key: string, hex: string): string =>
    `(SELECT t.value FROM ${table} t WHERE t.key = ${key}) IS NOT unhex(${hex})`;
  const entries = expect.map(({ key, value }) => [key, value ? bytesToHex(value) : null] as const);
  if (entries.length === 0 || entries.length > MAX_BOUND) {
    return bindEntries(`${fail} FROM json_each(?1) j WHERE ${differs("j.key", "j.value")}`, entries);
  }
  return [{ sql: `${fail} WHERE ${entries.map(() => differs("?", "?")).join(" OR ")}`, params: entries.flat() }];
}

/** One row at a time: until it is used, hex that was built byte by byte takes 32 times the memory of its bytes. */
function* hexEntries(rows: readonly Row[]): Generator<Entry> {
  for (const { key, value } of rows) yield [key, bytesToHex(value)];
}

/** The text of SQLite's error when a commit's compare-and-swap fails. */
export function conflictMessage(table: string): string {
  return `NOT NULL constraint failed: ${table}.key`;
}

/** A join cannot apply a LIMIT per range, so a subquery finds the key at the limit and the range is cut there. */
function scanQuery(table: string, reverse: boolean): string {
  const [start, end] = ["j.value ->> 0", "j.value ->> 1"];
  const cut = `(SELECT c.key FROM ${table} c WHERE c.key >= ${start} AND c.key < ${end}
    ORDER BY c.key ${reverse ? "DESC" : "ASC"} LIMIT 1 OFFSET ?2)`;
  const [from, to] = reverse ? [`coalesce(${cut}, ${start})`, end] : [start, `coalesce(${cut}, ${end})`];
  return `SELECT j.key AS slot, t.key AS key, hex(t.value) AS hex
    FROM json_each(?1) j CROSS JOIN ${table} t ON t.key >= ${from} AND t.key < ${to}`;
}

interface ScanGroup {
  readonly reverse: boolean;
  limit: number;
  readonly ranges: Entry[];
}

/** A statement has one limit. Scans with limits within a factor of two share the highest, and are trimmed later. */
function groupScans(scans: readonly Scan[]): Iterable<ScanGroup> {
  const groups = new Map<string, ScanGroup>();
  for (const [slot, { start, end, limit, reverse = false }] of scans.entries()) {
    const id = `${reverse} ${Math.ceil(Math.log2(limit))}`;
    const group = groups.get(id) ?? { reverse, limit: 0, ranges: [] };
    group.limit = Math.min(Math.max(group.limit, limit), Number.MAX_SAFE_INTEGER);
    group.ranges.push([slot, [start, end]]);
    groups.set(id, group);
  }
  return groups.values();
}

/** Binds the entries as a JSON object, in as many statements as its size needs: none if there are no entries. */
function bindEntries(sql: string, entries: Iterable<Entry>, ...params: number[]): Statement[] {
  const objects: string[] = [];
  let members = "";
  for (const [name, value] of entries) {
    const member = `${JSON.stringify(String(name))}:${JSON.stringify(value)}`;
    if (members && members.length + member.length + "{,}".length > MAX_PARAMETER_BYTES) {
      objects.push(members);
      members = "";
    }
    members += members ? `,${member}` : member;
  }
  if (members) objects.push(members);
  return objects.map((object) => ({ sql, params: [`{${object}}`, ...params] }));
}
