import { startNode } from "../hosts/node.js";
import { withRemote } from "../hosts/remote.js";
import type { ShapesJob } from "../jobs/shapes.js";
import { progress } from "../report/progress.js";
import { type Findings, type Row, sizeRatio } from "../report/rows.js";

export function shapes(): Promise<Findings> {
  return withRemote(startNode<ShapesJob>("jobs/shapes", "shapes"), async (job) => {
    const rows: Row[] = [];
    for (const name of await job.call("names")) {
      progress(name);
      const { bytes, budget } = await job.call("measureShape", name);
      rows.push(sizeRatio(name, bytes, budget));
    }
    return { rows };
  });
}
