import { defineConfig } from "vitest/config";
import { chromiumProject, project, workerdProject } from "../../scripts/test-projects.js";

const OPERATIONS = 1_000_000;
const CHAT_OPERATIONS = 100_000;
const SYNC_OPERATIONS = 100_000;
const firstSeed = Number(process.env.SOAK_SEED ?? 1000);

const only = (name: string) => ({ include: [`test/soak/${name}.test.ts`], testTimeout: 0 });

export default defineConfig({
  test: {
    projects: [
      // Two halves, one for each of two cores.
      ...[0, 1].map((half) =>
        project(`simulation-${half + 1}`, {
          ...only("simulation"),
          provide: { simulation: { firstSeed: firstSeed + 10_000 * half, operations: OPERATIONS / 2 } },
        }),
      ),
      project("chat", { ...only("chat"), provide: { chat: { firstSeed, operations: CHAT_OPERATIONS } } }),
      project("sync", { ...only("sync"), provide: { sync: { firstSeed, operations: SYNC_OPERATIONS } } }),
      // The virtual clock needs a timeout to count down.
      project("uneven", { ...only("uneven"), testTimeout: 300_000 }),
      project("fuzz", only("fuzz")),
      project("growth", only("growth")),
      chromiumProject(only("browser")),
      workerdProject(only("workerd")),
    ],
  },
});
