// The Node suites on the oldest LangChain packages that we support, which `npm run test:oldest` installs in test/oldest.
import { join } from "node:path";
import type { Plugin } from "vite";
import { defineConfig } from "vitest/config";
import { ROOT } from "../../scripts/entries.js";
import { project } from "../../scripts/test-projects.js";

/** The server's clients are left at their newest releases: they run in another program. */
const PACKAGES = /^(@langchain\/(core|langgraph|langgraph-checkpoint)|langchain|deepagents|zod)(\/|$)/;
/** So are the implementations that tests compare ours with. */
const REFERENCES = /\/(support\/newest|suites\/store-model)\.ts$/;
const IMPORTER = join(ROOT, "test/oldest/package.json");

const oldest: Plugin = {
  name: "oldest",
  enforce: "pre",
  resolveId(id, importer, options) {
    return PACKAGES.test(id) && !REFERENCES.test(importer ?? "") ? this.resolve(id, IMPORTER, options) : null;
  },
};

const shared = project("oldest", {
  include: ["test/node/**/*.test.ts"],
  // These take long, and hardly depend on LangChain.
  exclude: [
    "**/{budgets.full,edit-budgets.full,fuzz.full,properties,schedules.full,scoped-suites.full,server.full,simulation,simulation.full,sweeps.full}.test.ts",
    // A newer LangGraph wrote these stores, and an older one cannot continue its checkpoints.
    "**/*released.test.ts",
    "**/released-runs.test.ts",
    // They freeze the timers, and the barrier between steps on an early LangGraph waits for one.
    "**/sync-{client,due}.test.ts",
    // Version 0.1.0 needs LangGraph 1.7.5.
    "**/beside-release.full.test.ts",
  ],
  provide: { oldest: true },
  setupFiles: ["test/config/oldest.setup.ts"],
  // Only the imports of inlined packages pass through the plugin.
  server: { deps: { inline: ["@langchain/langgraph-checkpoint-validation"] } },
});

export default defineConfig({ test: { projects: [{ ...shared, plugins: [oldest] }] } });
