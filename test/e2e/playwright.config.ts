import { defineConfig } from "@playwright/test";
import { shellLaunchOptions } from "../../scripts/chromium.js";

export default defineConfig({
  timeout: 180_000,
  expect: { timeout: 20_000 },
  forbidOnly: true,
  workers: 1,
  reporter: "list",
  use: { launchOptions: shellLaunchOptions() },
  projects: [
    // `npm test` runs these two. The longest test starts first, so that the others run beside it.
    { name: "start", testDir: "demo", testMatch: "start.spec.ts" },
    { name: "runs", testDir: "runs", testIgnore: ["load.spec.ts", "lifecycle.spec.ts"] },
    // `npm run test:full` runs the rest.
    { name: "crashes", testDir: "crashes" },
    { name: "load", testDir: "runs", testMatch: "load.spec.ts" },
    { name: "lifecycle", testDir: "runs", testMatch: "lifecycle.spec.ts" },
    { name: "server", testDir: "server" },
    { name: "sync", testDir: "sync" },
    { name: "starters", testDir: "starters" },
    { name: "kits", testDir: "kits" },
    { name: "tools", testDir: "tools" },
    { name: "demo", testDir: "demo", testIgnore: "start.spec.ts" },
  ].map((project) => ({ ...project, outputDir: `../../test-results/${project.name}` })),
});
