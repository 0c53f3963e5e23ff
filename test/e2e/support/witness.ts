import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const PAGE = '<!doctype html><script type="module" src="/page.js"></script>';

/**
 * A loopback server that outlives the process under test. Nodes report to `/visit/<name>`, where a test can hold them.
 * With a script, it also serves a page that loads it. With `streams`, a held visit has already had part of its reply.
 * The page is also at `/slow/<ms>`, and `/nothing` is a navigation that leaves the current page in place. `/clear` clears the site's storage.
 * `worker` is a script for a Web Worker, at `/worker.js`.
 */
export async function startWitness(script = "", { streams = false, worker = "" } = {}) {
  const visits: string[] = [];
  const holds = new Map<string, () => Promise<void>>();
  let onVisit = (): void => {};
  // It closes no idle connection, which workerd could be about to use.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const [, route, name] = (request.url ?? "").split("/");
    const send = (type: string, body: string) =>
      response.writeHead(200, { "content-type": type, "cache-control": "no-store" }).end(body);
    if (route === "page.js") return send("text/javascript; charset=utf-8", script);
    if (route === "worker.js") return send("text/javascript; charset=utf-8", worker);
    if (route === "clear") return response.writeHead(200, { "clear-site-data": '"storage"' }).end();
    if (route === "slow") return void setTimeout(() => send("text/html", PAGE), Number.parseInt(name));
    if (route === "nothing") return void response.writeHead(204).end();
    if (route !== "visit") return send("text/html", PAGE);
    visits.push(name);
    onVisit();
    const wait = holds.get(name)?.() ?? Promise.resolve();
    holds.delete(name);
    if (!streams) return void wait.then(() => send("text/plain", "ok"));
    response.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-store" }).write("o");
    return void wait.then(() => response.end("k"));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    visits,
    /** Holds the next visit of this name until `open` is called. */
    hold(name: string) {
      let open = (): void => {};
      const opened = new Promise<void>((resolve) => (open = resolve));
      const reached = new Promise<void>((arrive) => holds.set(name, () => (arrive(), opened)));
      return { reached, open };
    },
    /** Resolves at the first visit after which `test` holds. */
    until: (test: () => boolean) => new Promise<void>((resolve) => (onVisit = () => (test() ? resolve() : undefined))),
    close(): void {
      server.close();
      server.closeAllConnections();
    },
  };
}

export type Witness = Awaited<ReturnType<typeof startWitness>>;
