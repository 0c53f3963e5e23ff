import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";
import { html } from "hono/html";
import { inspectorServer } from "../inspector/server.js";
import type { Store } from "./stores.js";

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
};

const STYLES = `html { color-scheme: light dark; font: 13px system-ui, sans-serif; }
body { display: flex; flex-direction: column; height: 100dvh; margin: 0; background: light-dark(#f6f7f6, #0f1214); }
header { display: flex; gap: 12px; align-items: center; padding: 8px 12px; }
h1 { margin: 0; font-size: 15px; }
select { min-width: 0; padding: 4px; font: inherit; }
main { flex: 1; min-height: 0; }`;

async function pageOf(stores: readonly Store[]): Promise<string> {
  const options = stores.map(({ name, path }, i) => html`<option value="${i}">${name ?? path}</option>`);
  const page = await html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Checkpoint inspector</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="page.css">
<script type="module" src="page.js"></script>
<header><h1>Inspector</h1><select aria-label="Store">${options}</select></header>
<main></main>
</html>`;
  return page.toString();
}

/** Another site can point its own name at this address, or send a browser's requests here. */
function isForeign({ headers, socket }: IncomingMessage): boolean {
  const { host = "", origin = `http://${host}`, "sec-fetch-site": site = "none", "sec-fetch-mode": mode } = headers;
  const isOwnHost = [`127.0.0.1:${socket.localPort}`, `localhost:${socket.localPort}`].includes(host);
  return (
    !isOwnHost || origin !== `http://${host}` || (site !== "none" && site !== "same-origin" && mode !== "navigate")
  );
}

/** Serves the inspector on the loopback address, under a secret path that keeps the machine's other users out. */
export async function servePage(
  stores: readonly Store[],
  port: number,
  onError: (error: unknown) => void,
): Promise<{ server: Server; url: string }> {
  const base = `/${randomBytes(16).toString("hex")}/`;
  const file = (body: string, type: string) => (): Response =>
    new Response(body, { headers: { "content-type": `${type}; charset=utf-8` } });
  const routes = new Map<string, (request: Request) => Response | Promise<Response>>([
    [base, file(await pageOf(stores), "text/html")],
    [`${base}page.css`, file(STYLES, "text/css")],
    [
      `${base}page.js`,
      file(await readFile(new URL("../../inspector-page.js", import.meta.url), "utf8"), "text/javascript"),
    ],
    ...stores.map(({ saver }, i) => [`${base}stores/${i}`, inspectorServer(saver).fetch] as const),
  ]);
  const respond = async (incoming: IncomingMessage): Promise<Response> => {
    if (isForeign(incoming)) return new Response("The inspector answers only its own page.", { status: 403 });
    if (incoming.method !== "GET")
      return new Response("The inspector only reads.", { status: 405, headers: { allow: "GET" } });
    const route = routes.get(incoming.url?.split("?")[0] ?? "");
    if (!route) return new Response("Open the address that the command has printed.", { status: 404 });
    return route(new Request(`http://127.0.0.1${incoming.url}`));
  };
  // A query holds up to three ids of 8 kB, each escaped twice.
  const server = createServer({ maxHeaderSize: 256 * 1024 }, (incoming, outgoing) => {
    void respond(incoming)
      .catch((error: unknown) => {
        onError(error);
        return new Response(null, { status: 500 });
      })
      .then(({ status, headers, body }) =>
        pipeline(body ?? [], outgoing.writeHead(status, { ...HEADERS, ...Object.fromEntries(headers) })),
      )
      // The browser sees an answer that breaks off, and may itself have left.
      .catch(() => {});
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${base}` };
}
