import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { ROOT } from "../../../scripts/entries.js";
import { freePort } from "../../../scripts/ports.js";
import { PLACES } from "./support/chat-page.js";
import { expect, test } from "./support/fixtures.js";
import { npmStart } from "./support/server.js";

test("npm start serves chats that outlive a reload and a restart", async ({ chat, page, folder, expectedErrors }) => {
  test.slow();
  // The page repeats a request that wrangler's proxy has dropped.
  expectedErrors.push(/status of 503 .*\/api\//);
  // The test takes another port, so that it can run beside a developer's own demo.
  expect(await readFile(join(ROOT, "wrangler.toml"), "utf8")).toContain("\nport = 8787\n");
  const [state, port] = [join(folder, "npm-start"), await freePort()];
  const expectChatOf = async (place: string) => {
    await expect(chat.questions).toHaveText([`Hello, ${place}`]);
    await expect(chat.replies).toContainText([`You said “Hello, ${place}”`]);
  };

  let server = await npmStart(state, port);
  try {
    expect(server.url).toBe(`http://127.0.0.1:${port}`);
    await page.goto(server.url);
    for (const place of PLACES) {
      await chat.radio(place).check();
      await chat.ask(`Hello, ${place}`);
      await page.reload();
      await expectChatOf(place);
    }

    await chat.radio("browser").check();
    await page.waitForFunction(() => navigator.serviceWorker.controller);
    // This ends the last place's requests, which the kill would otherwise cut off.
    await page.reload();
    await expectChatOf("browser");
    await server.kill();
    await page.reload();
    await expectChatOf("browser");

    server = await npmStart(state, port);
    await page.reload();
    for (const place of PLACES) {
      await chat.radio(place).check();
      await expectChatOf(place);
    }
    await page.close();
  } finally {
    await server.kill();
  }
});
