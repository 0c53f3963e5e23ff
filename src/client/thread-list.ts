import { invalidArgument } from "../base/errors.js";
import { tellerOf } from "../base/listener.js";
import type { Connection } from "../link/connection.js";
import { isEventStream, lastingStream } from "../link/lasting.js";

/**
 * Calls the listener once it is connected, after each outage, and whenever a thread is created, used, renamed or deleted.
 * Returns the function that unsubscribes.
 *
 * @example
 * const unsubscribe = subscribeThreads(connection, () => client.threads.search().then(showThreads));
 */
export function subscribeThreads(connection: Connection, listener: () => unknown): () => void {
  if (typeof connection?.fetch !== "function" || typeof listener !== "function")
    throw invalidArgument("subscribeThreads needs a connection, and a function to call.");
  const left = new AbortController();
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: "{}" };
  const open = (_: unknown, signal: AbortSignal): Promise<Response> =>
    connection.fetch(`${connection.apiUrl}/threads/changes`, { ...request, signal });
  const tell = tellerOf(listener, () => left.signal.aborted);
  async function listen(): Promise<void> {
    // A refusal counts as one change, so that the listener meets it when it reads the list.
    for await (const item of lastingStream({ open, isEndless: true, mayBeSilent: true }, left.signal))
      if (typeof item === "string" || !isEventStream(item)) tell();
  }
  listen().catch(tell);
  return () => left.abort();
}
