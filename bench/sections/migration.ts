import { startNode } from "../hosts/node.js";
import { withRemote } from "../hosts/remote.js";
import type { MigrationJob } from "../jobs/migration.js";
import type { Findings } from "../report/rows.js";

/** The job throws at any difference, which fails the run. */
export async function migration(): Promise<Findings> {
  const count = await withRemote(startNode<MigrationJob>("jobs/migration", "migrate"), (job) => job.call("roundTrip"));
  const measure = "a fork, subgraphs and an interrupt that then resumes";
  return { rows: [{ measure, figures: `${count} checkpoints`, result: "equal" }] };
}
