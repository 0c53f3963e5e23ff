import type { ViteUserConfig } from "vitest/config";
import type { BrowserProviderOption } from "vitest/node";
import { sourceAliases } from "./entries.js";

type TestOptions = NonNullable<ViteUserConfig["test"]>;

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
      testTimeout: 60_000,
      hookTimeout: 60_000,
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
      fileParallelism: false,
      browser: { enabled: true, headless: true, screenshotFailures: false, provider, instances: [{ browser }] },
      ...test,
    }),
    cacheDir: `node_modules/.vite/${name}`,
  };
}
