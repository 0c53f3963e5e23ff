import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { hasCode } from "../../base/errors.js";
import { mayHaveSends, triggeredNodes } from "../../pregel/index.js";
import type { FindCarriers } from "../../threads/index.js";
import { checkpointIdOf, loadTuple } from "../tuples.js";
import type { ValueCodec } from "../values.js";
import { BATCH_NODE, batchStep, beforeUpdates, pausesIn, perCallOf, type Request, wasSkipped } from "./recall.js";

function hasApproval(tuple: CheckpointTuple): boolean {
  return pausesIn(tuple).some((each) => (each.value as Request | undefined)?.actionRequests ?? perCallOf(each));
}

/** Whether a checkpoint has a step to come other than the batch, by its stored values, which may be references. */
function goesOn(stored: Record<string, unknown>): boolean {
  return mayHaveSends(stored) || triggeredNodes(stored).some((node) => node !== BATCH_NODE);
}

/**
 * After `updateState`, and between a batch and its calls, an approval is only in an earlier checkpoint, which a prune
 * must then keep. No other interrupt counts, since what an update has removed would stay too.
 */
export function carrierFinder(values: ValueCodec): FindCarriers {
  return async (record, metadata, channels, read) => {
    const chain: CheckpointTuple[] = [];
    const load = async (id: string): Promise<CheckpointTuple | undefined> => {
      const stored = await read(id);
      const tuple = stored && (await loadTuple(values, "", stored));
      if (tuple) chain.push(tuple);
      return tuple;
    };
    const saver = { getTuple: (config: RunnableConfig) => load(checkpointIdOf(config) as string) };
    try {
      const [loaded] = (await values.load([metadata])) as [CheckpointMetadata | undefined];
      const mayFollowBatch = triggeredNodes(channels).includes(BATCH_NODE) && goesOn(Object.fromEntries(record.values));
      const start = (mayFollowBatch || loaded?.source === "update") && (await load(record.id));
      if (!start) return [];
      const asking = await beforeUpdates(saver, start);
      const step = await batchStep(saver, asking);
      // A step that asked nothing is kept to show that, where the next run would otherwise take it to have asked.
      const oldest =
        step && (hasApproval(step) || chain.some(wasSkipped)) ? step : hasApproval(asking) ? asking : start;
      return chain.slice(0, chain.indexOf(oldest)).map(({ checkpoint }) => checkpoint.id);
    } catch (error) {
      // A saver that lacks the thread's types can still prune it.
      if (hasCode(error, "unknown_type")) return [];
      throw error;
    }
  };
}
