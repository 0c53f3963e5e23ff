import { CheckpointError, invalidArgument } from "../../src/base/errors.js";
import { isBindingWith } from "../sql/binding.js";
import { InTransactionError } from "./errors.js";

/** The part of a `Pool` or a `Client` of `pg` that the saver uses. */
export interface PostgresClientLike {
  query(config: {
    text: string;
    rowMode: "array";
    types: { getTypeParser(): (value: string) => string };
  }): Promise<unknown>;
}

export type TextRow = readonly (string | null)[];

const SETTINGS = [
  // A statement that follows a wait for a lock must see what the lock's holder committed.
  "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
  "SET LOCAL search_path = pg_catalog",
  // A policy that hid rows would make threads read as empty, and deletions incomplete. With this it raises an error.
  "SET LOCAL row_security = off",
  // Every statement should walk the primary key and stop at its limit, even while the table's statistics are stale.
  ...["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "enable_sort", "jit"].map(
    (setting) => `SET LOCAL ${setting} = off`,
  ),
];

/** Overrides the type parsers that the application has set. */
const AS_TEXT = { getTypeParser: () => (value: string) => value };

/** The end of each single client's last query, whichever saver sent it. */
const lastQueries = /* @__PURE__ */ new WeakMap<PostgresClientLike, Promise<unknown>>();

/** The package does not import `pg`, so it knows a `Client` by a public method that every version has and a `Pool` lacks. */
export function isSingleClient(client: PostgresClientLike): boolean {
  return isBindingWith(client, "escapeLiteral");
}

/** What a `Client` shows of its connection. A pool or a wrapper has none of it. */
interface ClientState {
  readonly _connecting?: boolean;
  readonly _connected?: boolean;
  readonly _connectionError?: boolean;
  getTransactionStatus?(): string | null;
}

function requireReady(client: ClientState): void {
  // pg would queue the query for ever, and has no public way to tell.
  const { _connected: isConnected, _connecting: isConnecting, _connectionError: hasFailed } = client;
  if (isConnected === false && (isConnecting === false || hasFailed)) {
    throw new CheckpointError("unavailable", "The saver's Client is not connected. Await client.connect() first.");
  }
  const status = client.getTransactionStatus?.();
  // The application's rollback would undo a commit that has resolved.
  if (status === "T" || status === "E") throw new InTransactionError();
}

/** Runs transactions on a pool or a client. It leaves nothing in a session, and listens to no events. */
export class Connection {
  readonly #client: PostgresClientLike;

  constructor(client: PostgresClientLike) {
    if (!isBindingWith(client, "query")) {
      throw invalidArgument(
        "PostgresSaver needs a Pool or a connected Client of pg, as in new PostgresSaver(new pg.Pool({ connectionString })); " +
          "a connection string or a Hyperdrive binding will not do.",
      );
    }
    this.#client = client;
  }

  /**
   * Resolves to the rows of the first statement, after one round trip. Postgres runs the statements of one query as a
   * transaction. With BEGIN, an error would leave that transaction open, and the connection unusable.
   */
  run(statements: readonly string[]): Promise<TextRow[]> {
    const client = this.#client;
    const send = (): Promise<TextRow[]> => this.#send([...SETTINGS, ...statements].join(";\n"));
    if (!isSingleClient(client)) return send();
    // pg has deprecated a client's own queue.
    const result = (lastQueries.get(client) ?? Promise.resolve()).then(send);
    const forget = (): void => {};
    lastQueries.set(client, result.then(forget, forget));
    return result;
  }

  async #send(text: string): Promise<TextRow[]> {
    requireReady(this.#client as ClientState);
    const results = await this.#client.query({ text, rowMode: "array", types: AS_TEXT });
    const rows: unknown = Array.isArray(results) && results[SETTINGS.length]?.rows;
    if (Array.isArray(rows) && rows.every(Array.isArray)) return rows;
    throw invalidArgument(
      "The query method of PostgresSaver's client must pass its whole argument to pg, and resolve to what pg returns: " +
        "one result for each statement, whose rows are arrays.",
    );
  }
}
