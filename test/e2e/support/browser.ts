import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type BrowserContext, chromium } from "@playwright/test";
import { chromiumLaunchOptions } from "../../../scripts/chromium.js";

/** A Chromium that can be killed, and started again on the same profile. */
export class KillableBrowser {
  #profile: string | undefined;
  #running: { context: BrowserContext; pid: number } | undefined;

  async start(): Promise<BrowserContext> {
    this.#profile ??= await mkdtemp(join(tmpdir(), "edge-profile-"));
    const context = await chromium.launchPersistentContext(this.#profile, chromiumLaunchOptions());
    const session = await context.browser()!.newBrowserCDPSession();
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    this.#running = { context, pid: processInfo.find(({ type }) => type === "browser")!.id };
    return context;
  }

  /** SIGKILL for the browser and all its children: Playwright starts it as the leader of a process group. */
  async kill(): Promise<void> {
    if (!this.#running) return;
    const { context, pid } = this.#running;
    this.#running = undefined;
    const closed = once(context as never, "close");
    process.kill(-pid, "SIGKILL");
    await closed;
  }

  async dispose(): Promise<void> {
    await this.kill();
    if (this.#profile) await rm(this.#profile, { recursive: true, force: true, maxRetries: 5 });
  }
}
