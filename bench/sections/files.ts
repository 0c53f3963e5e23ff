import { startNode } from "../hosts/node.js";
import { withRemote } from "../hosts/remote.js";
import type { FilesJob } from "../jobs/files.js";
import { progress } from "../report/progress.js";
import { type Findings, row, size, sizeRatio } from "../report/rows.js";

export function files(): Promise<Findings> {
  return withRemote(startNode<FilesJob>("jobs/files", "files"), async (job) => {
    progress("500 edits");
    const edge = await job.call("edge");
    const [stock, delta] = [await job.call("stock", false), await job.call("stock", true)];
    progress("deepagents");
    const { edit, plain } = await job.call("measureDeepAgent");
    return {
      rows: [
        sizeRatio("bytes: MemorySaver / InMemorySaver", stock, edge),
        sizeRatio("bytes: MemorySaver with DeltaChannel / InMemorySaver", delta, edge),
        row(
          "deepagents: added to a turn by a one-line edit",
          `${size(edit)} − ${size(plain)}`,
          (edit - plain) / 1e3,
          " kB",
        ),
      ],
    };
  });
}
