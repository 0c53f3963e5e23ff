import type { BaseCheckpointSaver } from "@langchain/langgraph-checkpoint";
import { type Data, resolvePending } from "../codec/data.js";
import type { SaverCore } from "../langgraph/core.js";
import type { Graph } from "../pregel/index.js";

/** One thread of a saver. */
export interface ThreadContext extends SaverCore {
  readonly saver: BaseCheckpointSaver;
  readonly threadId: string;
}

/** A thread with the graph that runs it. */
export interface RunContext extends ThreadContext {
  readonly graph: Graph;
}

/** A copy of a value, made at once. It throws at once if the value cannot be stored. */
export function dump({ values }: SaverCore, value: unknown, name: string): Promise<Data> {
  return resolvePending(values.dump(value, name));
}

/** The reverse of `dump`, for a record or a list of this package's own. */
export async function load<T extends object>({ values }: SaverCore, data: Data): Promise<T | undefined> {
  return (await values.load([data]))[0] as T | undefined;
}
