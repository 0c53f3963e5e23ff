import { defineConfig } from "vitest/config";
import { project, SuitesFirst } from "../../scripts/test-projects.js";

export default defineConfig({
  test: {
    sequence: { sequencer: SuitesFirst },
    projects: [
      project("postgres", {
        include: ["test/postgres/*.test.ts"],
        globalSetup: "test/postgres/setup.ts",
        // The suites spend much of their time waiting for leases and polls.
        maxWorkers: 6,
      }),
    ],
  },
});
