// Two browser profiles, and a hub that they share.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { type BrowserContext, test as base, expect, type Page } from "@playwright/test";
import { bundle } from "../support/bundle.js";
import { KillableWorkerd } from "../support/workerd.js";

export const fixture = (name: string) => join(import.meta.dirname, "fixture", name);
/** So long that whatever a test sees was caused by an event, and not by polling. */
const NEVER = "3600000";

type Profiles = Record<"laptop" | "phone", BrowserContext>;

export const test = base.extend<{ profiles: Profiles }, { workerd: KillableWorkerd }>({
  workerd: [
    // oxlint-disable-next-line no-empty-pattern
    async ({}, use) => {
      const script = await bundle(fixture("worker.ts"), "workerd");
      const vars = {
        PAGE: await bundle(fixture("page.ts"), "browser"),
        HOOK_PAGE: await bundle(fixture("hook-page.ts"), "browser"),
      };
      const workerd = new KillableWorkerd({ script, objects: { CHATS: "Chats" }, vars, keepsPort: true });
      await workerd.start();
      await use(workerd);
      await workerd.dispose();
    },
    { scope: "worker" },
  ],
  async profiles({ browser }, use) {
    const profiles = { laptop: await browser.newContext(), phone: await browser.newContext() };
    const errors: string[] = [];
    for (const profile of Object.values(profiles))
      profile.on("weberror", (error) => errors.push(String(error.error())));
    await use(profiles);
    for (const profile of Object.values(profiles)) await profile.close();
    expect(errors).toEqual([]);
  },
});

/** Waits until each of these fields of the page has its text. */
export async function shows(page: Page, fields: Record<string, string | RegExp>) {
  for (const [id, text] of Object.entries(fields)) await expect(page.locator(`#${id}`)).toHaveText(text);
}

/** A new user of a hub, and the way to open a tab on one of their devices. */
export function newUser(workerd: KillableWorkerd, store: string, profiles: Profiles) {
  const user = randomUUID();
  const url = new URL(`/${store}/${user}`, workerd.url).href;
  const open = async (device: keyof Profiles, query: Record<string, string> = {}) => {
    const page = await profiles[device].newPage();
    await page.goto(`${url}?${new URLSearchParams({ device, pollMs: NEVER, ...query }).toString()}`);
    await shows(page, { sync: "synced 0" });
    return page;
  };
  return { user, url, open };
}
