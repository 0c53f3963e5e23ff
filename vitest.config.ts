import { configDefaults, defineConfig } from "vitest/config";
import { chromiumProject, LAST, project, SuitesFirst, workerdProject } from "./scripts/test-projects.js";

export default defineConfig(({ mode }) => {
  // `npm test` runs in the quick mode, and leaves the *.full.test.ts files to `npm run test:full`.
  const exclude = mode === "quick" ? ["**/*.full.test.ts"] : configDefaults.exclude;
  return {
    test: {
      sequence: { sequencer: SuitesFirst },
      projects: [
        project("node", { exclude, include: ["test/node/**/*.test.ts"] }),
        chromiumProject({ exclude }),
        workerdProject({ exclude, include: ["test/workerd/**/*.test.ts"] }),
        project("docs", { ...LAST, exclude, include: ["test/docs/*.test.ts", "test/released/api.test.ts"] }),
      ],
    },
  };
});
