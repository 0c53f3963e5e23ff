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
import { adviceOnScopes, lackOfTable, prefixOf } from "./files/contents.js";
import { type Access, type Database, explainSqlite, openDatabase } from "./files/database.js";
import { kindOf } from "./files/kind.js";
import { localDatabases, nameOfLocal } from "./files/wrangler.js";
import { countOption, KEY_VARIABLE, keyFromEnvironment, type Options } from "./options.js";

export interface Store {
  readonly path: string;
  /** Set for one that was found in a folder. */
  readonly name?: string | undefined;
  readonly saver: EdgeSaver;
  readonly core: SaverCore;
  /** An export file has none. It is read into memory. */
  readonly database?: Database;
}

function storeOf(path: string, saver: EdgeSaver): Store {
  return { path, saver, core: coreOf(saver, path) };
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
  readonly #call: Pick<Call, "signal" | "warn" | "progress">;
  readonly #scope: string | undefined;
  readonly #prefix: string;
  readonly #settings: EdgeSaverOptions;
  readonly #databases: Database[] = [];

  constructor(options: Options, call: Pick<Call, "signal" | "warn" | "progress">) {
    if (options.scope === "") throw usageError("--scope is empty. For a store without a scope, leave the option out.");
    try {
      this.#prefix = prefixOf(tableName(options["table-prefix"]));
    } catch (error) {
      throw usageError(messageOf(error).replace("tablePrefix", "--table-prefix"));
    }
    const key = keyFromEnvironment();
    this.#call = call;
    this.#scope = options.scope;
    this.#settings = { encryption: key && { key }, maxValueBytes: countOption(options, "max-value-bytes", 1) };
  }

  /** The store in a SQLite file, which need not exist yet. */
  create(path: string): Required<Pick<Store, "saver" | "database">> {
    const database = this.#connect(path, "write");
    return { database, saver: this.#saverOn(database) };
  }

  /** The stores that a FILE stands for, at least one. Of a folder's, one that fails to open is reported and left out. */
  async open(path: string, access: Access = "read"): Promise<Store[]> {
    const kind = await kindOf(path);
    if (kind === undefined) throw new CommandError(`${path} does not exist.`);
    if (kind === "other") throw new CommandError(`${path} is neither a SQLite database nor an export file.`);
    if (kind === "export") return [await this.#openExport(path)];
    if (kind !== "folder") {
      const found = await this.#openFile(path, access, false);
      if (typeof found === "string") throw new CommandError(`${path} ${found}`);
      return [found];
    }
    const [stores, lacks] = [[] as Store[], [] as string[]];
    for (const file of localDatabases(path)) {
      const found = await this.#openFile(file, access, true).catch((error: unknown) => this.#report(error));
      if (typeof found === "string") lacks.push(`${file} ${found}`);
      else if (found) stores.push(found);
    }
    if (stores.length > 0) return stores;
    const hint = lacks.find((lack) => lack.includes("Pass --")) ?? "";
    throw new CommandError(`Wrangler's local state in ${path} has no such store. ${hint}`.trim());
  }

  /** Works on each store in turn. Of several, one that fails is reported, and the others go on. */
  async each(stores: readonly Store[], work: (store: Store) => Promise<unknown>): Promise<void> {
    for (const store of stores) {
      await work(store).catch((error: unknown) => {
        if (stores.length === 1) throw explain(error, store.path);
        this.#report(explain(error, store.path));
      });
    }
  }

  /** The one store of a FILE that has this thread. */
  async withThread(path: string, threadId: string, access: Access = "read"): Promise<Store> {
    const found: Store[] = [];
    await this.each(await this.open(path, access), async (store) => {
      if (await readThreadRow(store.core.threads, threadId)) found.push(store);
    });
    const [first, second] = found;
    if (!first) throw new CommandError(`${path} has no thread ${quote(threadId)}. The threads command lists them.`);
    if (!second) return first;
    throw usageError(
      `Several stores have that thread. Name one of them: ${found.map((store) => store.path).join(", ")}`,
    );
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

  #saverOn(database: Database): EdgeSaver {
    const options = { ...this.#settings, ...(this.#scope !== undefined && { scope: this.#scope }) };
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

  /** Resolves to what the file lacks, if it has no such store. */
  async #openFile(path: string, access: Access, isInFolder: boolean): Promise<Store | string> {
    try {
      const database = this.#connect(path, access);
      const lack = lackOfTable(database, this.#prefix);
      if (lack) return lack;
      const scopes = await adviceOnScopes(database, this.#prefix, this.#scope);
      if (scopes && this.#scope !== undefined) return `has no scope ${quote(this.#scope)}. ${scopes}`;
      if (scopes) this.#call.warn(`${path} also has scopes, which are left out. ${scopes}`);
      const name = isInFolder ? nameOfLocal(path, database) : undefined;
      return { ...storeOf(path, this.#saverOn(database)), name, database };
    } catch (error) {
      throw explain(error, path);
    }
  }
}
