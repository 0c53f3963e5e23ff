import { openAsBlob } from "node:fs";
import { InMemorySaver } from "../../adapters/memory/index.js";
import { tableName } from "../../adapters/sql/table.js";
import { CheckpointError, messageOf, quote } from "../base/errors.js";
import { readThreadRow } from "../inspector/read/threads.js";
import { coreOf, type SaverCore } from "../langgraph/core.js";
import type { EdgeSaverOptions } from "../langgraph/options.js";
import { EdgeSaver } from "../langgraph/saver.js";
import type { Call } from "./command.js";
import { CommandError, EXIT, usageError } from "./errors.js";
import { YieldingBackend } from "./files/backend.js";
import { adviseOneOf, NoSuchStore, prefixOf, requireTable, scopesIn, storeTables } from "./files/contents.js";
import { type Access, type Database, explainSqlite, openDatabase } from "./files/database.js";
import { kindOf } from "./files/kind.js";
import { localDatabases, nameOfLocal } from "./files/wrangler.js";
import { countOption, KEY_VARIABLE, keyFromEnvironment, type Options } from "./options.js";

export interface Store {
  readonly path: string;
  /** Set only under `--all-scopes`. */
  readonly scope?: string | undefined;
  /** Set for one that was found in a folder, or among a file's scopes. */
  readonly name?: string | undefined;
  readonly saver: EdgeSaver;
  readonly core: SaverCore;
  /** An export file has none. It is read into memory. */
  readonly database?: Database;
}

function storeOf(path: string, saver: EdgeSaver): Store {
  return { path, saver, core: coreOf(saver, path) };
}

/** The arguments that name a store. */
export function labelOf({ path, scope }: Store): string {
  return scope === undefined ? path : `${path} --scope ${quote(scope)}`;
}

/** An error of a store, in the command's terms and with the file's path. */
export function explain(error: unknown, path: string): unknown {
  const explained = explainSqlite(error, path);
  if (!(explained instanceof CheckpointError)) return explained;
  const { code, message } = explained;
  const advice = message.includes("not encrypted") ? `Unset ${KEY_VARIABLE}.` : `Put its key in ${KEY_VARIABLE}.`;
  const text = code === "wrong_key" ? message.replace(/(encrypted[^.]*\.).*/, `$1 ${advice}`) : message;
  const inOwnTerms = text.replace("verify()", "The verify command").replace("maxValueBytes", "--max-value-bytes");
  return new CommandError(`${path}: ${inOwnTerms}`, {
    exitCode: code === "damaged" ? EXIT.damaged : EXIT.failed,
    cause: error,
  });
}

/** Opens the stores that a command's operands and options name, and closes them at its end. */
export class Stores {
  /** Whether one of several stores has been left out. */
  hasFailed = false;
  /** Whether a file has scopes that were not asked for. */
  hasOtherScopes = false;
  readonly #call: Pick<Call, "signal" | "warn" | "progress">;
  readonly #scope: string | undefined;
  readonly #allScopes: boolean;
  readonly #prefix: string;
  readonly #settings: EdgeSaverOptions;
  readonly #databases: Database[] = [];

  constructor(options: Options, call: Pick<Call, "signal" | "warn" | "progress">) {
    if (options.scope === "") throw usageError("--scope is empty. For a store without a scope, leave the option out.");
    if (options.scope && options["all-scopes"]) throw usageError("Pass --scope or --all-scopes, but not both.");
    try {
      this.#prefix = prefixOf(tableName(options["table-prefix"]));
    } catch (error) {
      throw usageError(messageOf(error).replace("tablePrefix", "--table-prefix"));
    }
    const key = keyFromEnvironment();
    this.#call = call;
    this.#scope = options.scope;
    this.#allScopes = options["all-scopes"] ?? false;
    this.#settings = { encryption: key && { key }, maxValueBytes: countOption(options, "max-value-bytes", 1) };
  }

  /** The store in a SQLite file, which need not exist yet. */
  create(path: string): Required<Pick<Store, "saver" | "database">> {
    const database = this.#connect(path, "write");
    return { database, saver: this.#saverOn(database, this.#scope) };
  }

  /** The stores that a FILE stands for, at least one. Of a folder's, one that fails to open is reported and left out. */
  async open(path: string, access: Access = "read"): Promise<Store[]> {
    const kind = await kindOf(path);
    if (kind === undefined) throw new CommandError(`${path} does not exist.`);
    if (kind === "other") throw new CommandError(`${path} is neither a SQLite database nor an export file.`);
    if (kind === "export") return [await this.#openExport(path)];
    if (kind !== "folder") return this.#openFile(path, access, false);
    const stores: Store[] = [];
    let advice = "";
    for (const file of localDatabases(path)) {
      const found = await this.#openFile(file, access, true).catch((error: unknown) => {
        if (error instanceof NoSuchStore) advice ||= error.message;
        else this.#report(error);
      });
      for (const store of found ?? []) stores.push(store);
    }
    if (stores.length > 0) return stores;
    throw new CommandError(`Wrangler's local state in ${path} has no such store. ${advice}`.trim());
  }

  /** Works on each store in turn. Of several, one that fails is reported, and the others go on. */
  async each(stores: readonly Store[], work: (store: Store) => Promise<unknown>): Promise<void> {
    for (const store of stores) {
      await work(store).catch((error: unknown) => {
        if (stores.length === 1) throw explain(error, labelOf(store));
        this.#report(explain(error, labelOf(store)));
      });
      // This only empties its cache.
      await store.saver.close();
    }
  }

  /** The one store of a FILE that has this thread. */
  async withThread(path: string, threadId: string, access: Access = "read"): Promise<Store> {
    const found: Store[] = [];
    await this.each(await this.open(path, access), async (store) => {
      if (await readThreadRow(store.core, threadId)) found.push(store);
    });
    const [first, second] = found;
    if (!first) throw new CommandError(`${path} has no thread ${quote(threadId)}. The threads command lists them.`);
    if (!second) return first;
    throw usageError(`Several stores have that thread. Name one of them: ${found.map(labelOf).join("; ")}`);
  }

  close(): void {
    for (const database of this.#databases.splice(0)) database.close();
  }

  #report(error: unknown): undefined {
    if (!(error instanceof CommandError) || this.#call.signal.aborted) throw error;
    this.hasFailed = true;
    this.#call.warn(error.message, error.exitCode);
  }

  #connect(path: string, access: Access): Database {
    const database = openDatabase(path, access);
    this.#databases.push(database);
    // From here on the saver waits for locks, without blocking.
    database.exec("PRAGMA busy_timeout = 0");
    return database;
  }

  #saverOn(database: Database, scope: string | undefined): EdgeSaver {
    const options = { ...this.#settings, ...(scope !== undefined && { scope }) };
    return new EdgeSaver(new YieldingBackend(database, this.#prefix), options);
  }

  async #openExport(path: string): Promise<Store> {
    const { signal, progress } = this.#call;
    const saver = new InMemorySaver({ maxValueBytes: this.#settings.maxValueBytes });
    try {
      await saver.importThread(await openAsBlob(path), {
        signal,
        onProgress: ({ done }) => progress.show("Reading", done),
      });
    } catch (error) {
      throw new CommandError(messageOf(explain(error, path)).replace(" Nothing was imported.", ""), { cause: error });
    }
    return storeOf(path, saver);
  }

  /** The scopes to open, where `undefined` is the store without one. */
  async #wantedScopes(path: string, database: Database): Promise<(string | undefined)[]> {
    const scopes = await scopesIn(database, this.#prefix);
    if (this.#allScopes) return [undefined, ...scopes];
    const advice = scopes.length > 0 ? adviseOneOf("--scope", scopes) : "It has none at all.";
    if (this.#scope !== undefined && !scopes.includes(this.#scope)) {
      throw new NoSuchStore(`${path} has no scope ${quote(this.#scope)}. ${advice}`);
    }
    if (this.#scope === undefined && scopes.length > 0) {
      this.hasOtherScopes = true;
      this.#call.warn(`${path} has scopes, which are left out without --all-scopes. ${advice}`);
    }
    return [this.#scope];
  }

  async #openFile(path: string, access: Access, isInFolder: boolean): Promise<Store[]> {
    try {
      const database = this.#connect(path, access);
      if (isInFolder && storeTables(database).length === 0) return [];
      requireTable(path, database, this.#prefix);
      const local = isInFolder ? [nameOfLocal(path, database)] : [];
      return (await this.#wantedScopes(path, database)).map((scope) => {
        const names = this.#allScopes ? [...local, scope === undefined ? "no scope" : `scope ${scope}`] : local;
        const name = names.join(", ") || undefined;
        return {
          ...storeOf(path, this.#saverOn(database, scope)),
          name,
          database,
          scope: this.#allScopes ? scope : undefined,
        };
      });
    } catch (error) {
      throw explain(error, path);
    }
  }
}
