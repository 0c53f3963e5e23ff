// Each starter as its user gets it: copied out of the repository, with the packed library installed.
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test as base } from "@playwright/test";
import { ROOT } from "../../../scripts/entries.js";
import { pack, run, snapshotRepository } from "../../package/workspace.js";

export const sourceOf = (name: string) => join(ROOT, "demo/starters", name);

export const test = base.extend<object, { install: (name: string) => Promise<string> }>({
  /** Builds a starter for production, and resolves to its folder. */
  install: [
    // oxlint-disable-next-line no-empty-pattern
    async ({}, use) => {
      const scratch = await mkdtemp(join(tmpdir(), "edge-starters-"));
      await snapshotRepository(join(scratch, "repository"));
      const tarball = await pack(join(scratch, "repository"));
      await use(async (name) => {
        const app = join(scratch, name);
        await cp(sourceOf(name), app, { recursive: true, filter: (path) => !/(node_modules|\.wrangler)$/.test(path) });
        await run(app, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball);
        await run(app, "npm", "run", "build");
        return app;
      });
      await rm(scratch, { recursive: true, force: true, maxRetries: 5 });
    },
    { scope: "worker", timeout: 600_000 },
  ],
});
