import type { RunnableConfig } from "@langchain/core/runnables";
import type { CheckpointMetadata, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { hasCode } from "../../base/errors.js";
import type { FindCarriers } from "../../threads/index.js";
import { checkpointIdOf, loadTuple } from "../tuples.js";
import type { ValueCodec } from "../values.js";
import { beforeUpdates, pausesIn, perCallOf, type Request } from "./recall.js";

/**
 * After `updateState`, an open approval is only in an earlier checkpoint, which a prune must then keep. No other
 * interrupt counts, since what an update has removed would stay too.
 */
export function carrierFinder(values: ValueCodec): FindCarriers {
  return async (id, metadata, read) => {
    const ids: string[] = [];
    const load = async (each: string): Promise<CheckpointTuple | undefined> => {
      ids.push(each);
      const tuple = await read(each);
      return tuple && loadTuple(values, "", tuple);
    };
    const getTuple = (config: RunnableConfig): ReturnType<typeof load> => load(checkpointIdOf(config) as string);
    try {
      const [loaded] = (await values.load([metadata])) as [CheckpointMetadata | undefined];
      const start = loaded?.source === "update" && (await load(id));
      if (!start) return [];
      const asking = await beforeUpdates({ getTuple }, start);
      const isOpen = pausesIn(asking).some(
        (each) => (each.value as Request | undefined)?.actionRequests ?? perCallOf(each),
      );
      return isOpen ? ids.slice(0, ids.indexOf(asking.checkpoint.id)) : [];
    } catch (error) {
      // A saver that lacks the thread's types can still prune it.
      if (hasCode(error, "unknown_type")) return [];
      throw error;
    }
  };
}
