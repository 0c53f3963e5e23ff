import { sharedByCopies } from "../base/copies.js";

type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** The options that lead LangChain's clients to a server. */
export interface Connection {
  readonly apiUrl: string;
  readonly fetch: Fetch;
  readonly callerOptions: { readonly fetch: Fetch };
}

const servers = /* @__PURE__ */ sharedByCopies("servers", { count: 0 });

/**
 * An address for a server that has none. The SDK shares a read among all clients that ask for the same URL, so two users'
 * servers must not have one address. No name under .invalid resolves.
 */
export function privateAddress(): string {
  return `http://server-${++servers.count}.invalid`;
}

/** Some of the SDK's calls use `fetch`, and the others `callerOptions.fetch`. */
export function connectionWith(apiUrl: string, fetch: Fetch): Connection {
  return { apiUrl, fetch, callerOptions: { fetch } };
}

/** In a page, an address may be relative. */
export function absoluteUrl(url: string | URL): URL {
  return new URL(url, (globalThis as { location?: { href: string } }).location?.href);
}
