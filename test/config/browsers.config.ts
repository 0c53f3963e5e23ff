import { defineConfig } from "vitest/config";
import { firefox, webkit } from "../../scripts/browser-providers.js";
import { browserProject } from "../../scripts/test-projects.js";

/** Chromium runs these in `test:chromium`. Here they take about half an hour, so they are a part of the soak. */
const RUNS = "test/browser/*.runs.full.test.ts";

export default defineConfig(({ mode }) => {
  const files = mode === "soak" ? { include: [RUNS] } : { exclude: ["test/browser/chromium/**", RUNS] };
  const projects = [
    browserProject("firefox", "firefox", firefox, files),
    browserProject("webkit", "webkit", webkit, files),
  ];
  return { test: { projects } };
});
