// A key can be 75 kB long, and an entry of an index only 2.7 kB. So the column `key` has a key's first characters and
// `tail` has the rest, which is nearly always empty. The primary key has the tail's digest in place of the tail.

import { invalidArgument, quote } from "../../src/base/errors.js";
import { tableName } from "../sql/table.js";
import { identifier, literal } from "./literals.js";

/** Stored rows depend on it: never change it. */
const INDEXED_LENGTH = 2000;
/** Postgres cuts a longer name short, which could make two stores one. */
const MAX_NAME_BYTES = 63;

/** Both are quoted, and `name` includes the schema. */
export interface Table {
  readonly schema: string;
  readonly name: string;
}

export function tableOf(given?: unknown, prefix?: string): Table {
  const schema = given ?? "public";
  if (!isSchema(schema)) {
    throw invalidArgument(
      `schema must be 1 to ${MAX_NAME_BYTES} bytes of text without control characters, and must not start with "pg_". ` +
        `Got ${typeof schema === "string" ? quote(schema) : typeof schema}.`,
    );
  }
  const name = tableName(prefix ?? undefined, MAX_NAME_BYTES - tableName("").length);
  return { schema: identifier(schema), name: `${identifier(schema)}.${identifier(name)}` };
}

/** Postgres reserves `pg_`, and a table in `pg_temp` would end with its session. */
function isSchema(name: unknown): name is string {
  if (typeof name !== "string" || !/^(?!pg_)[^\p{Cc}\p{Cs}]+$/u.test(name)) return false;
  return new TextEncoder().encode(name).length <= MAX_NAME_BYTES;
}

export function createSchema({ schema }: Table): string {
  return `CREATE SCHEMA IF NOT EXISTS ${schema}`;
}

/** The collation "C" orders by byte. A value is NULL only inside a commit, where it holds the lock of a missing row. */
export function createTable({ name }: Table): string {
  const columns = 'key text COLLATE "C", digest bytea, tail text COLLATE "C" NOT NULL, value bytea';
  return `CREATE TABLE IF NOT EXISTS ${name} (${columns}, PRIMARY KEY (key, digest))`;
}

export function grants({ schema, name }: Table): string {
  return `GRANT USAGE ON SCHEMA ${schema} TO <role>; GRANT SELECT, INSERT, UPDATE, DELETE ON ${name} TO <role>`;
}

/** The value of the column `key`. */
export function indexedPart(key: string): string {
  return literal(key.slice(0, INDEXED_LENGTH));
}

function digest(key: string): string {
  const tail = key.slice(INDEXED_LENGTH);
  return tail ? `sha256(convert_to(${literal(tail)}, 'UTF8'))` : "''::bytea";
}

/** The values of the columns `key` and `digest`. */
export function primaryKey(key: string): string {
  return `${indexedPart(key)}, ${digest(key)}`;
}

/** The values of the columns `key`, `digest` and `tail`. */
export function keyColumns(key: string): string {
  return `${primaryKey(key)}, ${literal(key.slice(INDEXED_LENGTH))}`;
}

/** Whether the row with this alias has the primary key that the expression gives. */
export function hasKey(row: string, key: string): string {
  return `(${row}.key, ${row}.digest) = (${key})`;
}

/** Whether the row with this alias is in the range between two expressions. The first condition is for the index. */
export function inRange(row: string, start: string, stop: string): string {
  return `${row}.key BETWEEN left(${start}, ${INDEXED_LENGTH}) AND left(${stop}, ${INDEXED_LENGTH})
    AND ${row}.key || ${row}.tail >= ${start} AND ${row}.key || ${row}.tail < ${stop}`;
}
