import { Command } from "@langchain/langgraph/web";
import { z } from "zod/v4";
import { MemoryBackend } from "../../backend/memory.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import { compiledOf, saverKey } from "../../pregel/index.js";
import { requireGraph } from "../assistants/lookup.js";
import type { Audience } from "../audience/audience.js";
import type { ServerContext } from "../context.js";
import { badRequest } from "../http/errors.js";
import { runFields, safeRun } from "../http/guard.js";
import { MAX_PAGE } from "../http/schema.js";

const update = z.strictObject({
  values: z.unknown().optional(),
  command: runFields.command,
  as_node: z.string().min(1),
});
export const superstepsSchema = z.array(z.strictObject({ updates: z.array(update).min(1) })).max(MAX_PAGE);

/** Creates a thread with a history. It is built in memory and then imported, so that it appears whole or not at all. */
export async function createWithSupersteps(
  server: ServerContext,
  audience: Audience,
  threadId: string,
  metadata: Record<string, unknown>,
  supersteps: z.infer<typeof superstepsSchema>,
): Promise<void> {
  const [only, another] = server.graphs.keys();
  const name = metadata.graph_id ?? (another === undefined ? only : undefined);
  if (typeof name !== "string") throw badRequest("supersteps needs a graph_id, since this server has several graphs.");
  const graph = compiledOf(requireGraph(server, name));
  const steps = supersteps.map(({ updates }) => ({
    updates: updates.map(({ values, command, as_node }) => {
      server.privateFields.refuse(values, "values");
      const given = safeRun({ command }, server).command;
      return { values: given ? new Command(given as never) : values, asNode: as_node };
    }),
  }));
  const scratch = server.core.twin(new MemoryBackend()) as EdgeSaver;
  await scratch.updateThread(threadId, metadata);
  await graph
    .bulkUpdateState({ configurable: { thread_id: threadId, ...saverKey(scratch) } }, steps)
    .catch(audience.refuseUpdate);
  await server.saver.importThread(scratch.exportThread(threadId));
}
