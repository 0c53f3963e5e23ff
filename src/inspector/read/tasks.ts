import { ERROR, INTERRUPT, TASKS } from "@langchain/langgraph-checkpoint";
import { type Data, fieldOf } from "../../codec/data.js";
import type { ValueCodec } from "../../langgraph/values.js";
import { isTaskResult, triggeredNodes } from "../../pregel/index.js";
import { earliest } from "../../runs/index.js";
import type { Tuple, Write } from "../../threads/index.js";
import type { OpenTask } from "../api.js";
import { previewOf } from "./previews.js";
import { deserialized, isList, itemsOf } from "./shapes.js";

// What a checkpoint shows of its tasks without the graph.

/** A tuple with all that a serializer has stored opened. */
export async function openTuple(values: ValueCodec, tuple: Tuple): Promise<Tuple> {
  const open = (data: Data): Promise<Data> => deserialized(values, data);
  return {
    ...tuple,
    metadata: await open(tuple.metadata),
    values: await Promise.all(tuple.values.map(async ([channel, value]) => [channel, await open(value)] as const)),
    writes: await Promise.all(tuple.writes.map(async (write) => ({ ...write, value: await open(write.value) }))),
  };
}

/** The nodes that run next. */
export function nextNodes({ values }: Tuple): string[] {
  const sends = (data: Data): unknown => (isList(data) ? data.values.map(sends) : { node: fieldOf(data, "node") });
  const channels = values.map(([channel, value]) => [channel, channel === TASKS ? sends(value) : true] as const);
  return [...new Set(triggeredNodes(Object.fromEntries(channels)))].filter((node) => typeof node === "string");
}

function timeIn(data: Data): number | undefined {
  return typeof data === "number" ? data : undefined;
}

export function describePause(pause: Data): OpenTask {
  const wait = fieldOf(pause, "wait");
  if (wait === undefined) {
    const due = timeIn(fieldOf(fieldOf(pause, "timeout"), "at"));
    const id = fieldOf(pause, "id");
    return {
      kind: "interrupt",
      id: typeof id === "string" ? id : undefined,
      summary: previewOf(fieldOf(pause, "value"), 500),
      due,
    };
  }
  const events = itemsOf(wait).flatMap((each) => itemsOf(fieldOf(each, "event")).map((name) => previewOf(name)));
  const due = earliest(...itemsOf(wait).map((each) => timeIn(fieldOf(each, "until"))));
  return { kind: "wait", summary: events.length > 0 ? `Waits for the event ${events.join(" or ")}` : "Sleeps", due };
}

/** The writes of the tasks that have not finished since. */
export function unfinishedWrites<Value>(writes: readonly Write<Value>[]): Write<Value>[] {
  const finished = new Set(writes.filter(({ channel }) => isTaskResult(channel)).map(({ taskId }) => taskId));
  return writes.filter(({ taskId }) => !finished.has(taskId));
}

export function openTasks({ writes }: Tuple): OpenTask[] {
  return unfinishedWrites(writes).flatMap(({ channel, value }): OpenTask[] => {
    if (channel === ERROR) return [{ kind: "error", summary: previewOf(fieldOf(value, "message") ?? value, 500) }];
    return channel === INTERRUPT ? itemsOf(value).map(describePause) : [];
  });
}
