import { type Requester, runAction } from "./access.js";
import { requireGraph } from "./assistants/lookup.js";
import type { ServerContext } from "./context.js";
import type { RunTarget } from "./run-order.js";
import type { RunSpec } from "./runs.js";
import { steers } from "./steering.js";

// The actions that starting a run needs, in both protocols.

/**
 * Throws unless the requester may start this run. It resolves to whether the run may also cancel those that have the
 * thread.
 */
export async function authorizeRun(
  server: ServerContext,
  requester: Requester,
  { threadId, ...found }: RunTarget,
  spec: RunSpec,
): Promise<boolean> {
  if (!requester.isRestricted) return true;
  const target = { threadId };
  const isAnswer = spec.command?.resume !== undefined;
  await requester.require(runAction(isAnswer), target);
  const stored = await found.thread();
  const { graph_id } = await found.assistant();
  const thread = stored && server.engine.host.named(stored.threadId, graph_id);
  if (await steers(server.engine, requireGraph(server, graph_id), thread, spec))
    await requester.require("run.steer", target);
  if (threadId === undefined || isAnswer) return true;
  if (spec.createsThread && !stored) await requester.require("thread.create", target);
  else if (Object.keys(spec.threadMetadata ?? {}).length > 0) await requester.require("thread.update", target);
  return spec.strategy === "interrupt" || spec.strategy === "rollback" ? requester.may("run.cancel", target) : true;
}
