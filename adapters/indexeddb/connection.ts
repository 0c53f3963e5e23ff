import { CheckpointError, quote } from "../../src/base/errors.js";

export const STORE = "checkpoint_rows";
const VERSION = 1;

export function nameOf(error: unknown): string {
  return error instanceof Error || error instanceof DOMException ? error.name : "";
}

/** How browsers report a connection that they closed, as Safari does to a page in the background. */
export function isConnectionLost(error: unknown): boolean {
  return ["InvalidStateError", "UnknownError", "AbortError", "TransactionInactiveError"].includes(nameOf(error));
}

/** A connection that opens on first use, and again after it was lost or closed. */
export class Connection {
  readonly #name: string;
  #current: Promise<IDBDatabase> | undefined;

  constructor(name: string) {
    this.#name = name;
  }

  async use<T>(work: (database: IDBDatabase) => Promise<T>): Promise<T> {
    const opening = (this.#current ??= this.#open());
    let database: IDBDatabase | undefined;
    try {
      database = await opening;
      return await unlessClosed(database, work(database));
    } catch (error) {
      if (!database || isConnectionLost(error)) void this.#drop(opening);
      throw error;
    }
  }

  /** Transactions that have begun still finish. */
  async close(): Promise<void> {
    if (this.#current) await this.#drop(this.#current);
  }

  async #drop(opening: Promise<IDBDatabase>): Promise<void> {
    // A late failure on an old connection must not take the new one with it.
    if (this.#current === opening) this.#current = undefined;
    (await opening.catch(() => undefined))?.close();
  }

  #open(): Promise<IDBDatabase> {
    const opening: Promise<IDBDatabase> = open(this.#name, () => void this.#drop(opening)).catch((error: unknown) => {
      throw explain(error, this.#name);
    });
    return opening;
  }
}

/** When Chromium closes a connection by force, a transaction that is already committing may never get an event. */
function unlessClosed<T>(database: IDBDatabase, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const onClose = (): void => reject(new DOMException("The browser closed the database.", "AbortError"));
    database.addEventListener("close", onClose);
    work.then(resolve, reject).finally(() => database.removeEventListener("close", onClose));
  });
}

async function open(name: string, onEnd: () => void): Promise<IDBDatabase> {
  if (typeof indexedDB === "undefined") {
    throw new CheckpointError(
      "unavailable",
      "There is no IndexedDB here. IndexedDBSaver works in a browser's pages and workers; on a server, use another saver.",
    );
  }
  const request = indexedDB.open(name, VERSION);
  request.onupgradeneeded = () => request.result.createObjectStore(STORE);
  const database = await new Promise<IDBDatabase>((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
  // Another tab is upgrading or deleting the database, and waits until we let go.
  database.onversionchange = onEnd;
  database.onclose = onEnd;
  if (database.objectStoreNames.contains(STORE)) return database;
  database.close();
  throw new CheckpointError(
    "invalid_argument",
    `The IndexedDB database ${quote(name)} belongs to something else. Give IndexedDBSaver a name of its own.`,
  );
}

function explain(cause: unknown, name: string): unknown {
  switch (nameOf(cause)) {
    case "VersionError":
      return new CheckpointError(
        "newer_format",
        `The IndexedDB database ${quote(name)} has a newer version than this code. Reload the page, or update ` +
          "langgraph-checkpoint-edge. If it is the application's own database, give the saver another name.",
        { cause },
      );
    case "SecurityError":
      return new CheckpointError(
        "unavailable",
        "The browser denies IndexedDB to this page. Allow site data, or in a sandboxed frame add allow-same-origin.",
        { cause },
      );
    default:
      return cause;
  }
}
