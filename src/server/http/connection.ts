import { sharedByCopies } from "../../base/copies.js";

type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** The options that lead LangChain's clients to a server in the same process. */
export interface Connection {
  readonly apiUrl: string;
  readonly fetch: Fetch;
  readonly callerOptions: { readonly fetch: Fetch };
}

const servers = sharedByCopies("servers", { count: 0 });

export function connectionTo(handle: (request: Request) => Promise<Response>, basePath: string): Connection {
  const fetch: Fetch = async (input, init) => {
    const request = new Request(input, init);
    request.signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      request.signal.addEventListener("abort", () => reject(request.signal.reason));
      handle(request).then(resolve, reject);
    });
  };
  // The SDK shares a read among all clients that ask for the same URL, so two users' servers must not have one address.
  // No name under .invalid resolves. Some calls use `fetch`, and the others `callerOptions.fetch`.
  return { apiUrl: `http://server-${++servers.count}.invalid${basePath}`, fetch, callerOptions: { fetch } };
}
