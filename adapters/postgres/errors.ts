import { messageOf } from "../../src/base/errors.js";

/** The SQLSTATE codes that the saver acts on. */
const STATES = {
  noTable: ["42P01"],
  noSchema: ["3F000"],
  denied: ["42501"],
  // IF NOT EXISTS does not see what another process is creating. The clash is then in any of several catalogs.
  createdMeanwhile: ["23505", "42P06", "42P07", "42710"],
  full: ["53100"],
  // A serialization failure, a deadlock, or `lock_timeout`.
  contended: ["40001", "40P01", "55P03"],
  // The server is stopping, has crashed or is starting; has ended an idle session; or has too many.
  notServing: ["57P01", "57P02", "57P03", "57P05", "53300"],
  // After a failover, a connection may still lead to the old primary.
  readOnly: ["25006"],
};

/** Class 08 is for connections, and PgBouncer's own errors. A Unix socket's file is gone while its server is down. */
const CONNECTION_CODE = /^(08...|E(CONN(RESET|REFUSED|ABORTED)|PIPE|TIMEDOUT|NOENT|AI_AGAIN|(HOST|NET)UNREACH))$/;
/** pg and workerd give these no code. */
const CONNECTION_MESSAGE =
  /connection terminated (unexpectedly|due to)|timeout exceeded when trying to connect|network connection lost/i;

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

export function classifyPostgres(error: unknown): "passing" | "full" | "permanent" {
  if (hasState(error, "full")) return "full";
  const isLost = CONNECTION_CODE.test(codeOf(error)) || CONNECTION_MESSAGE.test(messageOf(error));
  const isBusy = hasState(error, "contended", "notServing", "readOnly") || error instanceof InTransactionError;
  return isLost || isBusy ? "passing" : "permanent";
}
