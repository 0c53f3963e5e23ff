import { type Connection, connectionWith, privateAddress } from "../../link/connection.js";

/** A connection to a server in the same process. */
export function connectionTo(handle: (request: Request) => Promise<Response>, basePath: string): Connection {
  return connectionWith(privateAddress() + basePath, async (input, init) => {
    const request = new Request(input, init);
    request.signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      request.signal.addEventListener("abort", () => reject(request.signal.reason));
      handle(request).then(resolve, reject);
    });
  });
}
