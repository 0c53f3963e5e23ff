import { defineConfig } from "vitest/config";
import { chromiumProject, LAST, project, workerdProject } from "./scripts/test-projects.js";

export default defineConfig({
  test: {
    projects: [
      project("node", { include: ["test/node/**/*.test.ts"] }),
      chromiumProject(),
      workerdProject({ include: ["test/workerd/**/*.test.ts"] }),
      project("docs", { ...LAST, include: ["test/docs/*.test.ts", "test/released/api.test.ts"] }),
    ],
  },
});
