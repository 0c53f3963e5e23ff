import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { chromium } from "playwright";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";
import { bundle } from "../build.js";
import type { Player } from "../players/player.js";
import { type Call, type Remote, type Reply, remote } from "./remote.js";
import { scratch } from "./scratch.js";

/** An isolated page gets a clock of microseconds. */
const ISOLATION = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

/** A browser of its own, with a profile on disk: Playwright's usual contexts keep IndexedDB in memory. */
export async function startChromium(): Promise<Remote<Player>> {
  const script = await readFile(await bundle("players/browser", "browser"));
  const server = createServer((request, response) => {
    const [type, body] =
      request.url === "/player.js"
        ? ["text/javascript", script]
        : ["text/html", '<script type="module" src="/player.js"></script>'];
    response.writeHead(200, { ...ISOLATION, "content-type": `${type}; charset=utf-8` }).end(body);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");

  const context = await chromium.launchPersistentContext(scratch(), chromiumLaunchOptions());
  const page = context.pages()[0] ?? (await context.newPage());
  page.on("pageerror", (error) => console.error(error));
  await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
  return remote(
    (call) =>
      page.evaluate((sent) => (globalThis as unknown as { answer(call: Call): Promise<Reply> }).answer(sent), call),
    async () => {
      await context.close();
      server.close();
    },
  );
}
