import { defineConfig } from "vitest/config";
import { project } from "../../scripts/test-projects.js";

export default defineConfig({
  test: { projects: [project("clients", { include: ["test/clients/*.test.ts"], testTimeout: 600_000 })] },
});
