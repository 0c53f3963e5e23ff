import { invalidArgument } from "../../src/base/errors.js";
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
  // Every statement should walk the primary key and stop at its limit, even while the table's statistics are stale.
  ...["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "enable_sort", "jit"].map(
    (setting) => `SET LOCAL ${setting} = off`,
  ),
];

/** Overrides the type parsers that the application has set. */
const AS_TEXT = { getTypeParser: () => (value: string) => value };

/** The end of each single client's last query, whichever saver sent it. */
const lastQueries = /* @__PURE__ */ new WeakMap<PostgresClientLike, Promise<unknown>>();

/** A pool has none of a connection's methods. */
export function isSingleClient(client: PostgresClientLike): boolean {
  return isBindingWith(client, "escapeLiteral");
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
    const status = (this.#client as { getTransactionStatus?(): string | null }).getTransactionStatus?.();
    // The application's rollback would undo a commit that has resolved.
    if (status === "T" || status === "E") throw new InTransactionError();
    const results = await this.#client.query({ text, rowMode: "array", types: AS_TEXT });
    return (results as { rows: TextRow[] }[])[SETTINGS.length]!.rows;
  }
}
