import { defineConfig } from "@playwright/test";
import { chromiumLaunchOptions } from "../../scripts/chromium.js";

export default defineConfig({
  timeout: 90_000,
  expect: { timeout: 20_000 },
  forbidOnly: true,
  workers: 1,
  reporter: "list",
  use: { launchOptions: chromiumLaunchOptions() },
  projects: [
    { name: "runs", testDir: "runs" },
    { name: "crashes", testDir: "crashes" },
    { name: "start", testDir: "demo", testMatch: "start.spec.ts" },
    { name: "demo", testDir: "demo", testIgnore: "start.spec.ts" },
  ].map((project) => ({ ...project, outputDir: `../../test-results/${project.name}` })),
});
