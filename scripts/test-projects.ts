import { cloudflareTest } from "@cloudflare/vitest-pool-workers";
import { playwright } from "@vitest/browser-playwright";
import type { ViteUserConfig } from "vitest/config";
import { BaseSequencer, type BrowserProviderOption, type TestSpecification } from "vitest/node";
import { chromiumLaunchOptions } from "./chromium.js";
import { sourceAliases } from "./entries.js";

type TestOptions = NonNullable<ViteUserConfig["test"]>;

/** A browser runs one file at a time. It goes last, beside the other projects that have these options. */
export const LAST: TestOptions = { maxWorkers: 1, sequence: { groupOrder: 1 } };

/**
 * Starts each project's shared suites first. Vitest takes their small files for quick ones, and would leave them to run
 * on one core at the end.
 */
export class SuitesFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const sorted = await super.sort(files);
    const place = (file: TestSpecification) => sorted.findIndex(({ project }) => project === file.project);
    const rank = (file: TestSpecification) => (file.moduleId.includes("-suites.") ? 0 : 1);
    return sorted.toSorted((a, b) => place(a) - place(b) || rank(a) - rank(b));
  }
}

/** What all Vitest projects share. */
export function project(name: string, test: TestOptions): ViteUserConfig {
  return {
    resolve: { alias: sourceAliases },
    test: {
      name,
      // The official suite calls describe and it as globals.
      globals: true,
      // Loading LangChain takes seconds, so files share their modules. A test must undo what it does to globals.
      isolate: false,
      provide: { freezing: process.env.npm_lifecycle_event === "freeze" },
      maxWorkers: 2,
      // These only end a test that hangs. In `test:full`, three parts share the machine.
      testTimeout: 180_000,
      hookTimeout: 180_000,
      // Less than five seconds, so that a heartbeat or a reconnect cannot pass for the notice that a test waits for.
      expect: { poll: { timeout: 4000 } },
      ...test,
    },
  };
}

export function browserProject(
  name: string,
  browser: "chromium" | "firefox" | "webkit",
  provider: BrowserProviderOption,
  test: TestOptions = {},
): ViteUserConfig {
  return {
    ...project(name, {
      include: ["test/browser/**/*.test.ts"],
      ...LAST,
      browser: { enabled: true, headless: true, screenshotFailures: false, provider, instances: [{ browser }] },
      ...test,
    }),
    cacheDir: `node_modules/.vite/${name}`,
    // A package that Vite finds only during a run makes it reload the page under the tests.
    optimizeDeps: { entries: ["test/browser/**/*.ts"] },
  };
}

export function chromiumProject(test?: TestOptions): ViteUserConfig {
  return browserProject("browser", "chromium", playwright({ launchOptions: chromiumLaunchOptions() }), test);
}

export function workerdProject(test: TestOptions): ViteUserConfig {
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
  return { ...project("workerd", test), plugins: [workerd] };
}
