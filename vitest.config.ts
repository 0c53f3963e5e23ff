import { cloudflareTest } from "@cloudflare/vitest-pool-workers";
import { playwright } from "@vitest/browser-playwright";
import { defineConfig } from "vitest/config";
import { chromiumLaunchOptions } from "./scripts/chromium.js";
import { browserProject, project } from "./scripts/test-projects.js";

process.env.WRANGLER_SEND_METRICS ??= "false";
process.env.CLOUDFLARE_CF_FETCH_ENABLED ??= "false";

const workerd = cloudflareTest({
  main: "./test/support/worker.ts",
  remoteBindings: false,
  miniflare: {
    compatibilityDate: "2026-04-01",
    compatibilityFlags: ["nodejs_als"],
    d1Databases: ["DB"],
    kvNamespaces: ["KV"],
    durableObjects: {
      SQLITE_OBJECT: { className: "SqliteObject", useSQLite: true },
      LEGACY_OBJECT: { className: "LegacyObject", useSQLite: false },
    },
  },
});

export default defineConfig({
  test: {
    projects: [
      project("node", { include: ["test/node/**/*.test.ts"] }),
      browserProject("browser", "chromium", playwright({ launchOptions: chromiumLaunchOptions() })),
      { ...project("workerd", { include: ["test/workerd/**/*.test.ts"] }), plugins: [workerd] },
      project("docs", { include: ["test/docs/*.test.ts", "test/released/api.test.ts"] }),
      project("package", { include: ["test/package/*.test.ts"], testTimeout: 300_000, hookTimeout: 300_000 }),
    ],
  },
});
