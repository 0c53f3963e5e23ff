// Each starter as its user gets it: copied out of the repository, with the packed library installed.
import { cp, mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { ROOT } from "../../../scripts/entries.js";
import { pack, run, snapshotRepository } from "../../package/workspace.js";
import { expectSound, SCREENS, watchErrors } from "../demo/support/checks.js";
import { freePort, startServer } from "../demo/support/server.js";

const STARTERS = {
  browser: (port: number) => ["exec", "--", "vite", "preview", "--host=127.0.0.1", `--port=${port}`],
  "durable-object": (port: number) => ["start", "--", "--ip=127.0.0.1", `--port=${port}`, "--inspector-port=0"],
};
const LONG = "one two three four five six seven eight nine ten ".repeat(6).trim();

let scratch: string;
let tarball: string;

test.describe.configure({ timeout: 600_000 });

test.beforeAll(async () => {
  test.setTimeout(600_000);
  scratch = await mkdtemp(join(tmpdir(), "edge-starters-"));
  await snapshotRepository(join(scratch, "repository"));
  tarball = await pack(join(scratch, "repository"));
});

test.afterAll(() => rm(scratch, { recursive: true, force: true, maxRetries: 5 }));

for (const [name, serve] of Object.entries(STARTERS)) {
  const source = join(ROOT, "demo/starters", name);

  test(`${name}: it has under 150 lines of TypeScript`, async () => {
    const files = (await readdir(join(source, "src"))).filter((file) => /\.tsx?$/.test(file));
    const code = (await Promise.all(files.map((file) => readFile(join(source, "src", file), "utf8")))).join("");
    expect(code).toContain('import { useStream } from "@langchain/react"');
    expect(code.split("\n").length).toBeLessThan(150);
  });

  test(`${name}: it streams, asks for approval, lists threads and survives a reload`, async ({
    page,
    context,
    browser,
  }) => {
    const app = join(scratch, name);
    await cp(source, app, { recursive: true, filter: (path) => !/(node_modules|\.wrangler)$/.test(path) });
    await run(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball);
    await run(app, "npm", "run", "build");
    const server = await startServer(app, serve(await freePort()));
    // Wrangler's proxy can drop a request, which the client repeats.
    const errors = watchErrors(context, [/status of 503 .*\/api\//]);
    const [replies, threads] = [page.locator("p.ai"), page.getByRole("navigation").getByRole("link")];
    const send = async (text: string) => {
      await page.getByLabel("Message").fill(text);
      await page.keyboard.press("Enter");
    };
    try {
      await page.goto(server.url);
      await send(LONG);
      await expect(replies).toContainText("You said: one");
      await expect(replies).not.toContainText("Ask me");
      await page.reload();
      await expect(replies).toHaveText([`You said: ${LONG}. Ask me for an email.`]);
      await expect(page.getByRole("main")).toHaveAttribute("aria-busy", "false");

      await threads.first().click();
      await expect(replies).toHaveCount(0);
      await send("Email the team");
      await expect(page.getByRole("region", { name: "Approval" })).toContainText("send_email");
      await page.reload();
      await expect(threads).toHaveText(["New chat", "Email the team", LONG.slice(0, 60)]);
      await expect(page.getByRole("button", { name: "Approve" })).toBeVisible();
      for (const viewport of Object.values(SCREENS)) {
        await page.setViewportSize(viewport);
        await expectSound(page, `the ${name} starter`);
      }
      // The second half of a double click answers nothing.
      await page.getByRole("button", { name: "Reject" }).hover();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
      await page.getByRole("button", { name: "Approve" }).click();
      await expect(replies).toHaveText(["I need your approval.", "Sent: Email the team"]);
      await threads.last().click();
      await expect(replies).toHaveText([/^You said: one/]);

      const stranger = await browser.newPage();
      await stranger.goto(page.url());
      await stranger.getByLabel("Message").fill("Hello");
      await stranger.keyboard.press("Enter");
      await expect(stranger.locator("p.ai")).toHaveText([/^You said: Hello/]);
      await expect(stranger.getByRole("link")).toHaveText(["New chat", "Hello"]);
      await stranger.close();
      if (name === "durable-object") {
        // As a link and a form on another site send them. A new cookie would cut the user off from their threads.
        for (const init of [{}, { method: "POST", headers: { Origin: "https://example.com" } }]) {
          const session = () => fetch(`${server.url}/api/session`, init);
          await expect.poll(async () => (await session()).status).toBe(401);
        }
      }
      expect(errors()).toEqual([]);
      await page.close();
    } finally {
      await server.kill();
    }
  });
}
