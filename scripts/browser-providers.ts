// Playwright drives only its own builds of Firefox and WebKit. These providers open Vitest's page in the system's.

import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { defineBrowserProvider } from "@vitest/browser";
import puppeteer, { type Browser } from "puppeteer-core";
import type { BrowserProviderOption } from "vitest/node";
import { findProgram } from "./programs.js";
import { freePort } from "./ports.js";

type Cleanup = () => unknown;
type Open = (url: string, onClose: (cleanup: Cleanup) => void) => Promise<void>;

function provider(name: string, open: Open): BrowserProviderOption {
  return defineBrowserProvider({
    name,
    providerFactory() {
      const cleanups: Cleanup[] = [];
      return {
        name,
        supportsParallelism: false,
        getCommandsContext: () => ({}),
        openPage: (_session, url) => open(url, (cleanup) => cleanups.unshift(cleanup)),
        async close() {
          for (const cleanup of cleanups.splice(0)) await cleanup();
        },
      };
    },
  });
}

function required(names: string[], debianPackage: string, variable?: string): string {
  const path = findProgram(names, variable);
  if (path) return path;
  throw new Error(`${names[0]} was not found. On Debian: apt-get install ${debianPackage}`);
}

export function launchFirefox(): Promise<Browser> {
  const executablePath = required(["firefox-esr", "firefox"], "firefox-esr", "FIREFOX_PATH");
  return puppeteer.launch({ browser: "firefox", executablePath });
}

export const firefox: BrowserProviderOption = provider("firefox", async (url, onClose) => {
  const browser = await launchFirefox();
  onClose(() => browser.close());
  await (await browser.newPage()).goto(url, { timeout: 0 });
});

export const webkit: BrowserProviderOption = provider("webkit", async (url, onClose) => {
  const port = await freePort();
  const args = ["--auto-servernum", required(["WebKitWebDriver"], "webkit2gtk-driver"), `--port=${port}`];
  // In a process group of its own, so that one signal ends the display, the driver and the browser.
  const driver = spawn(required(["xvfb-run"], "xvfb xauth"), args, { detached: true, stdio: "ignore" });
  const stop = (): void => {
    if (driver.pid && driver.exitCode === null && driver.signalCode === null) process.kill(-driver.pid);
  };
  process.once("exit", stop);
  onClose(stop);

  const address = `http://127.0.0.1:${port}`;
  await untilListening(`${address}/status`);
  const capabilities = { alwaysMatch: { pageLoadStrategy: "none" } };
  const { sessionId } = (await webDriver(`${address}/session`, { capabilities })) as { sessionId: string };
  await webDriver(`${address}/session/${sessionId}/url`, { url });
});

async function webDriver(url: string, body: object): Promise<unknown> {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`WebKitWebDriver answered ${response.status}: ${await response.text()}`);
  return ((await response.json()) as { value: unknown }).value;
}

async function untilListening(url: string): Promise<void> {
  for (let attempt = 0; attempt < 300; attempt++) {
    if (await fetch(url).catch(() => undefined)) return;
    await sleep(100);
  }
  throw new Error("WebKitWebDriver did not start.");
}
