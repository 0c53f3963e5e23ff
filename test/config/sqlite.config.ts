import { join } from "node:path";
import { defineConfig } from "vitest/config";
import { ROOT } from "../../scripts/entries.js";
import { project } from "../../scripts/test-projects.js";

const env = (driver: string) => ({ SQLITE_DRIVER: driver, SQLITE_PEERS: join(ROOT, "bench") });

// scripts/test-sqlite.js runs each project on a version of Node that has its driver.
export default defineConfig({
  test: {
    projects: [
      project("node:sqlite", {
        env: env("node:sqlite"),
        include: ["test/sqlite/*.test.ts", "test/cli/import*.test.ts"],
        execArgv: ["--disable-warning=ExperimentalWarning"],
      }),
      project("better-sqlite3", {
        env: env("better-sqlite3"),
        include: ["test/sqlite/*.test.ts"],
        exclude: ["**/remaining-suites.test.ts"],
        globalSetup: "test/sqlite/install.ts",
      }),
    ],
  },
});
