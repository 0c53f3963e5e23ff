import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { isRunConfig, watchInput } from "../pregel/index.js";
import { recall } from "./approvals/recall.js";
import type { SaverCore } from "./core.js";
import { claimForPlainRun } from "./shared-step.js";
import { startingPoint } from "./subgraph-memory.js";
import { checkpointIdOf, loadTuple, namespaceOf } from "./tuples.js";
import { beginRun, fenceOf } from "./writer.js";

/** Reads the checkpoint that a config names. If a run starts from it, this also prepares that run. */
export async function readStart(
  saver: BaseCheckpointSaver,
  core: SaverCore,
  threadId: string,
  config: RunnableConfig,
): Promise<CheckpointTuple | undefined> {
  const { threads, values } = core;
  const [ns, id] = [namespaceOf(config), checkpointIdOf(config)];
  const [footing, fence] = [beginRun(config, threadId, threads), fenceOf(config, threadId)];
  const plain = fence ? undefined : footing;
  if (plain) await threads.beginPlainRun(plain);
  for (let refusal: unknown; ; ) {
    const tuple = await threads.getCheckpoint(threadId, ns, id, fence?.takeTuple?.(ns, id), footing);
    const start = tuple && (await startingPoint(saver, config, await loadTuple(values, threadId, tuple)));
    if (plain && start && !refusal) {
      try {
        if (!(await claimForPlainRun(core, plain, tuple, start))) continue;
      } catch (error) {
        // Whether the run continues the step shows only later, so a refusal must not fail new input.
        refusal = error;
        continue;
      }
    }
    if (isRunConfig(config)) await recall(saver, config, start);
    if (plain && start && refusal) {
      const hasInput = watchInput(config, start);
      plain.veto = () => !hasInput() && refusal;
    }
    return start;
  }
}
