import { sleep } from "../base/backoff.js";
import type { PlainRequest } from "../link/exchange.js";
import { fetchByPort, type MessageTarget } from "../link/port.js";
import { fetchBySocket, isEndless } from "../link/socket.js";

// The ways in which a request reaches a server.

const KNOCK_MS = 100;
const START_MS = 30_000;

export type Transport = (request: PlainRequest, signal: AbortSignal) => Promise<Response>;

/** The application's `headers` function has failed. `cause` is what it threw. */
export class HeadersError extends Error {}

/** A signal that aborts with `outer`, or by `abort`. */
export function within(outer: AbortSignal): { readonly signal: AbortSignal; readonly abort: () => void } {
  const own = new AbortController();
  return { signal: AbortSignal.any([outer, own.signal]), abort: () => own.abort() };
}

export function byFetch(fetch: (url: string, init: RequestInit) => Promise<Response>): Transport {
  return ({ url, ...init }, signal) => fetch(url, { ...init, signal });
}

/** Reads a thread's streams over sockets if the server has them, so that they take none of a browser's six connections. */
export function byNetwork(apiUrl: string): Transport {
  const http = byFetch((url, init) => fetch(url, init));
  let hasSockets: boolean | undefined;
  const ask = async (request: PlainRequest, signal: AbortSignal): Promise<boolean> => {
    const response = await http({ ...request, url: `${apiUrl}/info`, method: "GET", body: undefined }, signal);
    const info = (await response.json().catch(() => {})) as { flags?: { sockets?: boolean } } | undefined;
    return response.ok && (hasSockets = info?.flags?.sockets === true);
  };
  return async (request, signal) => {
    const bySocket = isEndless(request) && (hasSockets ?? (await ask(request, signal)));
    return (bySocket && (await fetchBySocket(request, signal))) || http(request, signal);
  };
}

/** A worker drops the messages that reach it before it listens, so this knocks until it answers. */
async function untilListening(worker: MessageTarget, apiUrl: string): Promise<void> {
  const done = new AbortController();
  const knock: PlainRequest = { url: `${apiUrl}/ok`, method: "GET", headers: {}, body: undefined };
  try {
    for (let waitedMs = 0, delayMs = KNOCK_MS; waitedMs < START_MS; waitedMs += delayMs, delayMs *= 2) {
      fetchByPort(worker, knock, done.signal).then(
        () => done.abort(),
        () => {},
      );
      await sleep(delayMs, done.signal).catch(() => {});
      if (done.signal.aborted) return;
    }
    throw new TypeError('The worker does not answer. It must call addEventListener("message", server.onMessage).');
  } finally {
    done.abort();
  }
}

export function byWorker(worker: MessageTarget, apiUrl: string): Transport {
  let listening: Promise<void> | undefined;
  return async (request, signal) => {
    await (listening ??= untilListening(worker, apiUrl).catch((error: unknown) => {
      listening = undefined;
      throw error;
    }));
    return fetchByPort(worker, request, signal);
  };
}
