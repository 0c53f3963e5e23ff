import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { BaseCheckpointSaver, CheckpointPendingWrite } from "@langchain/langgraph-checkpoint";
import { backoffMs, sleep } from "../../base/backoff.js";
import { crc32OfText } from "../../base/bytes.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { configOf } from "../../langgraph/tuples.js";
import {
  CALL_RECORD,
  countCall,
  graphNamespace,
  isInTask,
  resultOfSaved,
  type SavedCall,
  saveCall,
  saverOf,
  stepCheckpointId,
  type ToolUse,
  withoutBarrier,
} from "../../pregel/index.js";
import { guarded } from "./guard.js";
import { errorResult } from "./results.js";

// A call is recorded among the writes of its step's checkpoint, under ids that no task has: once before it, and once after.

const UNKNOWN =
  "This call was cut off, and its outcome is unknown: it may have taken effect. It has not been made again.";
const CHECKPOINT_TRIES = 12;

/** The writes of the task's step, with those of the steps that `updateState` has made it from. */
async function writesOfStep(saver: BaseCheckpointSaver, { config, call }: ToolUse): Promise<CheckpointPendingWrite[]> {
  const step = configOf(String(config.configurable?.thread_id), graphNamespace(config), stepCheckpointId(config));
  let tuple = await saver.getTuple(step);
  // After a crash, a run could not find the record of a step whose checkpoint was still on its way.
  for (let tries = 0; !tuple; tries++) {
    if (tries === CHECKPOINT_TRIES)
      throw invalidArgument(
        `${quote(call.name)} runs at most once, so its run must store each step. Do not use durability "exit".`,
      );
    await sleep(backoffMs(tries, 5, 1000), config.signal);
    tuple = await saver.getTuple(step);
  }
  const writes = [...(tuple.pendingWrites ?? [])];
  while (tuple?.metadata?.source === "update" && tuple.parentConfig) {
    tuple = await saver.getTuple(tuple.parentConfig);
    writes.push(...(tuple?.pendingWrites ?? []));
  }
  return writes;
}

/** A model's call keeps its id if its arguments are edited. A direct call is known by its place and its arguments. */
function nameOf({ config, call, isCall }: ToolUse): string {
  const identity =
    isCall && call.id ? [call.id] : [config.metadata?.langgraph_path, crc32OfText(JSON.stringify(call.args) ?? "")];
  const name = JSON.stringify([call.name, ...identity]);
  return `${name} ${countCall(config, `at most once ${name}`)}`;
}

async function invokeOnce(use: ToolUse): Promise<unknown> {
  const { config, call, isCall } = use;
  const saver = isInTask(config) ? saverOf(config) : undefined;
  if (!saver)
    throw invalidArgument(
      `${quote(call.name)} runs at most once. Call it inside a graph with a saver, and pass it the node's config.`,
    );
  const name = nameOf(use);
  const records = new Map((await writesOfStep(saver, use)).map(([id, , value]) => [id, value as SavedCall]));
  let round = 0;
  for (; records.has(`${name} ${round} began`); round++) {
    const ended = records.get(`${name} ${round} ended`);
    if (!ended) return isCall ? errorResult(call, UNKNOWN) : Promise.reject(new Error(UNKNOWN));
    if (ended.failure) throw new Error(ended.failure.message);
    // Otherwise the tool has interrupted, and so runs again as any node does.
    if (ended.result) return resultOfSaved(ended.result);
  }
  const configurable = {
    ...config.configurable,
    checkpoint_ns: graphNamespace(config),
    checkpoint_id: stepCheckpointId(config),
  };
  const record = (what: string, value: SavedCall): Promise<void> =>
    withoutBarrier(saver).putWrites(
      { configurable } as RunnableConfig,
      [[CALL_RECORD, value]],
      `${name} ${round} ${what}`,
    );
  await record("began", {});
  config.signal?.throwIfAborted();
  const outcome = use.run();
  const saved = await saveCall(outcome, config);
  // A call that was aborted may have taken effect. Without this record, a later attempt takes the outcome for unknown.
  if (!(saved.failure && config.signal?.aborted)) await record("ended", saved).catch(() => {});
  return outcome;
}

/**
 * A copy of `tool` that makes each call at most once, for a service that has no idempotency keys. If a crash cuts a call
 * off, the model is told that its outcome is unknown.
 *
 * @example
 * const agent = createAgent({ model, tools: [atMostOnce(sendFax)], checkpointer });
 */
export function atMostOnce<Tool extends StructuredToolInterface>(tool: Tool): Tool {
  return guarded(tool, "atMostOnce", invokeOnce);
}
