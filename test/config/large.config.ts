import { defineConfig } from "vitest/config";
import { project } from "../../scripts/test-projects.js";

export default defineConfig({
  test: {
    projects: [
      project("long-thread", { include: ["test/large/*.test.ts"] }),
      project("package", { include: ["test/package/*.test.ts"], testTimeout: 600_000, hookTimeout: 600_000 }),
    ],
  },
});
