// A page with a chat, the servers that it can reach, and what its user does.
import { join } from "node:path";
import { test as base, expect, type Page } from "@playwright/test";
import { bundle } from "../support/bundle.js";
import { startWitness, type Witness } from "../support/witness.js";
import { KillableWorkerd } from "../support/workerd.js";

const fixture = (name: string) => join(import.meta.dirname, "fixture", name);

export const test = base.extend<{ errors: string[] }, { witness: Witness; workerd: KillableWorkerd }>({
  witness: [
    // oxlint-disable-next-line no-empty-pattern
    async ({}, use) => {
      const worker = await bundle(fixture("web-worker.ts"), "browser");
      const witness = await startWitness(await bundle(fixture("page.ts"), "browser"), { worker });
      await use(witness);
      witness.close();
    },
    { scope: "worker" },
  ],
  workerd: [
    async ({ witness }, use) => {
      const script = await bundle(fixture("worker.ts"), "workerd");
      const vars = { WITNESS: witness.url };
      const objects = { CHAT: "Chat", AGENT: "Agent", WAITER: "Waiter" };
      const workerd = new KillableWorkerd({ script, objects, vars, keepsPort: true });
      await workerd.start();
      await use(workerd);
      await workerd.dispose();
    },
    { scope: "worker" },
  ],
  errors: [
    async ({ context }, use) => {
      const errors: string[] = [];
      context.on("console", (message) => message.type() === "error" && errors.push(message.text()));
      context.on("weberror", (error) => errors.push(String(error.error())));
      await use(errors);
      expect(errors).toEqual([]);
    },
    { auto: true },
  ],
});

export const click = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();

export async function send(page: Page, text: string, button = "Send") {
  await page.getByRole("textbox").fill(text);
  await click(page, button);
}

/** Waits until the page shows exactly this status and these messages. */
export async function shows(page: Page, status: "busy" | "ready", ...lines: string[]) {
  await expect(page.locator("output, li")).toHaveText([status, ...lines]);
}

export const turn = (text: string, said = text) => [`human: ${text}`, `ai: You said: ${said}`];
