import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { chromium } from "playwright";
import { findProgram, isProgram } from "./programs.js";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

/**
 * Options for Playwright's `launch`. Chromium comes from `CHROMIUM_PATH`, PATH or Playwright's own download, and is
 * installed if it is in none of them.
 *
 * @example
 * const browser = await chromium.launch(chromiumLaunchOptions());
 */
export function chromiumLaunchOptions(): { executablePath: string; args: string[] } {
  return { executablePath: findChromium() ?? installChromium(), args: ["--disable-gpu", "--disable-quic"] };
}

/**
 * The same with Chromium's headless shell, if that is on PATH. Opening a window for each context takes most of a short
 * test's time, and the shell opens none.
 */
export function shellLaunchOptions(): { executablePath: string; args: string[] } {
  const options = chromiumLaunchOptions();
  const shell = findProgram(["chromium-headless-shell"], "CHROMIUM_PATH");
  return { ...options, executablePath: shell ?? options.executablePath };
}

function findChromium(): string | undefined {
  return findProgram(NAMES, "CHROMIUM_PATH") ?? [chromium.executablePath()].find(isProgram);
}

function installChromium(): string {
  console.error("Chromium was not found, so it is being installed. Set CHROMIUM_PATH to use one of your own.");
  if (process.getuid?.() === 0 && isDebian()) {
    run("apt-get", "update", "-qq");
    run("apt-get", "install", "-y", "-qq", "--no-install-recommends", "chromium");
  } else {
    const playwright = dirname(createRequire(import.meta.url).resolve("playwright/package.json"));
    run(process.execPath, join(playwright, "cli.js"), "install", "chromium");
  }
  const path = findChromium();
  if (!path) throw new Error("Chromium is still missing. Install it, and set CHROMIUM_PATH to its program.");
  return path;
}

/** Not Ubuntu, whose package is only a pointer to a snap. */
function isDebian(): boolean {
  return existsSync("/etc/os-release") && /^ID="?debian"?$/m.test(readFileSync("/etc/os-release", "utf8"));
}

function run(program: string, ...args: string[]): void {
  execFileSync(program, args, { stdio: ["ignore", 2, 2], env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } });
}
