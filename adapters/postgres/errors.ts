import { CheckpointError, messageOf } from "../../src/base/errors.js";
import { createSchema, createTable, grants, type Table } from "./table.js";

/** The SQLSTATE codes that the saver acts on. */
const STATES = {
  noTable: ["42P01"],
  noSchema: ["3F000"],
  denied: ["42501"],
  // The role, its password or the database is wrong.
  noLogin: ["28000", "28P01", "3D000"],
  // IF NOT EXISTS does not see what another process is creating. The clash is then in any of several catalogs.
  createdMeanwhile: ["23505", "42P06", "42P07", "42710"],
  full: ["53100"],
  // A serialization failure, a deadlock, `lock_timeout` or `statement_timeout`.
  contended: ["40001", "40P01", "55P03", "57014"],
  // The server is stopping, has crashed or is starting; has ended an idle session; or has too many.
  notServing: ["57P01", "57P02", "57P03", "57P05", "53300"],
  // After a failover, a connection may still lead to the old primary.
  readOnly: ["25006"],
};

/** Class 08 is for connections, and PgBouncer's own errors. A Unix socket's file is gone while its server is down. */
const CONNECTION_CODE = /^(08...|E(CONN(RESET|REFUSED|ABORTED)|PIPE|TIMEDOUT|NOENT|AI_AGAIN|(HOST|NET)UNREACH))$/;
/** pg and workerd give these no code. After its `query_timeout`, as after a lost connection, a commit may have taken effect. */
const CONNECTION_MESSAGE =
  /connection terminated (unexpectedly|due to)|timeout exceeded when trying to connect|query read timeout|network connection lost/i;
const ENDED_MESSAGE = /pool after calling end|client was closed/i;

export class InTransactionError extends Error {
  constructor() {
    super(
      "The application has a transaction open on the saver's client. Give the saver a pool, or a client of its own",
    );
  }
}

function codeOf(error: unknown): string {
  return String(Object(error).code);
}

export function hasState(error: unknown, ...states: (keyof typeof STATES)[]): boolean {
  return states.some((state) => STATES[state].includes(codeOf(error)));
}

/** An error that lasts until someone changes the setup becomes `unavailable`, with advice. Any other stays as it is. */
export function explained(cause: unknown, table: Table): unknown {
  const advice = adviceOn(cause, table);
  if (!advice) return cause;
  return new CheckpointError("unavailable", `The saver cannot use Postgres (${messageOf(cause)}). ${advice}`, {
    cause,
  });
}

function adviceOn(error: unknown, table: Table): string | undefined {
  if (ENDED_MESSAGE.test(messageOf(error))) return "End the pool or client only after the saver's last call.";
  if (hasState(error, "noLogin")) return "Check the database, the role and the password that it connects with.";
  return hasState(error, "denied") ? `Have an administrator run: ${remedyFor(error, table)};` : undefined;
}

/** All refusals share one code, and the server translates their messages, but not the name of the routine that refuses. */
function remedyFor(denial: unknown, table: Table): string {
  const { routine } = Object(denial);
  if (routine === "check_enable_rls") return `ALTER TABLE ${table.name} OWNER TO <role>, NO FORCE ROW LEVEL SECURITY`;
  if (routine === "CheckMyDatabase") return "GRANT CONNECT ON DATABASE <database> TO <role>";
  if (/\bplpgsql\b/.test(messageOf(denial))) return "GRANT USAGE ON LANGUAGE plpgsql TO <role>";
  return [createSchema, createTable, grants].map((statement) => statement(table)).join("; ");
}

export function classifyPostgres(error: unknown): "passing" | "full" | "permanent" {
  if (hasState(error, "full")) return "full";
  const isLost = CONNECTION_CODE.test(codeOf(error)) || CONNECTION_MESSAGE.test(messageOf(error));
  const isBusy = hasState(error, "contended", "notServing", "readOnly") || error instanceof InTransactionError;
  return isLost || isBusy ? "passing" : "permanent";
}
