// Turns a read into one statement, which sees one snapshot, and its rows into the result.

import { hexToBytes } from "@noble/ciphers/utils.js";
import type { ReadRequest, ReadResult, Row, Scan } from "../../src/backend/backend.js";
import { compareKeys } from "../../src/backend/keys.js";
import type { TextRow } from "./connection.js";
import { literal, values } from "./literals.js";
import { hasKey, inRange, primaryKey, type Table } from "./table.js";

/** `slot` is an index into the request's scans if `key` is set, and into its keys otherwise. */
type FoundRow = readonly [slot: string, key: string | null, hex: string];

/** The request must have a key or a scan. */
export function readStatement(table: Table, { keys, scans }: ReadRequest): string {
  const queries = [...keyQuery(table, keys), ...scanQuery(table, scans, false), ...scanQuery(table, scans, true)];
  // Hyperdrive does not cache a query that calls now(). `encode` does not depend on `bytea_output`.
  return `SELECT slot, key, encode(value, 'hex') FROM (${queries.join(" UNION ALL ")}) found (slot, key, value)
    WHERE now() IS NOT NULL`;
}

export function readResult({ keys, scans }: ReadRequest, rows: readonly TextRow[]): ReadResult {
  const found = keys.map((): Uint8Array | undefined => undefined);
  const ranges = scans.map((): Row[] => []);
  for (const [slot, key, hex] of rows as readonly FoundRow[]) {
    if (key === null) found[Number(slot)] = hexToBytes(hex);
    else ranges[Number(slot)]!.push({ key, value: hexToBytes(hex) });
  }
  // SQL does not promise that a subquery's order is kept.
  for (const [slot, { reverse }] of scans.entries()) {
    ranges[slot]!.sort((a, b) => (reverse ? -1 : 1) * compareKeys(a.key, b.key));
  }
  return { values: found, scans: ranges };
}

/** The LIMIT makes Postgres look up each key, whatever it believes the table's size to be. */
function keyQuery({ name }: Table, keys: readonly string[]): string[] {
  if (keys.length === 0) return [];
  return [
    `SELECT r.slot, NULL, t.value FROM (${values(keys.map((key, slot) => `${slot}, ${primaryKey(key)}`))}) r (slot, key, digest),
      LATERAL (SELECT t.value FROM ${name} t WHERE ${hasKey("t", "r.key, r.digest")} LIMIT 1) t`,
  ];
}

function scanQuery({ name }: Table, scans: readonly Scan[], backwards: boolean): string[] {
  const ranges = scans.flatMap(({ start, end, limit, reverse = false }, slot) =>
    reverse === backwards
      ? `${slot}, ${literal(start)}, ${literal(end)}, ${Math.min(limit, Number.MAX_SAFE_INTEGER)}`
      : [],
  );
  if (ranges.length === 0) return [];
  const order = backwards ? "t.key DESC, t.tail DESC" : "t.key, t.tail";
  return [
    `SELECT r.slot, t.key || t.tail, t.value FROM (${values(ranges)}) r (slot, start, stop, most),
      LATERAL (SELECT t.key, t.tail, t.value FROM ${name} t WHERE ${inRange("t", "r.start", "r.stop")}
        ORDER BY ${order} LIMIT r.most) t`,
  ];
}
