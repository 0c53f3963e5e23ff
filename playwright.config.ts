import { defineConfig } from "@playwright/test";
import { chromiumLaunchOptions } from "./scripts/chromium.js";

export default defineConfig({
  timeout: 90_000,
  expect: { timeout: 20_000 },
  forbidOnly: true,
  workers: 1,
  reporter: "list",
  use: { launchOptions: chromiumLaunchOptions() },
  projects: ["runs", "crashes", "demo"].map((name) => ({
    name,
    testDir: `test/e2e/${name}`,
    outputDir: `test-results/${name}`,
  })),
});
