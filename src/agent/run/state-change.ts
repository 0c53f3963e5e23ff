import { BaseMessage } from "@langchain/core/messages";
import { Command, END, type Send } from "@langchain/langgraph/web";
import { emptyCheckpoint, type PendingWrite, TASKS } from "@langchain/langgraph-checkpoint";
import { uniqueId } from "../../base/clock.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { resolvePending } from "../../codec/data.js";
import { configOf, inOrder, loadTuple } from "../../langgraph/tuples.js";
import {
  asCallerWrites,
  CALLER_TASK,
  channelType,
  GOTO_PREFIX,
  isMessageLike,
  pregelOf,
  type RunContext,
  tasksAfter,
} from "../graph.js";
import type { CallerWrites } from "../state/intent.js";
import type { Step } from "../state/steps.js";

// A Command's `update` and `goto` are stored as the caller's writes to the checkpoint, and a second Command there
// would lose the first one's. So an answer stores those writes itself, in the same commit as its intent.

/** A change to the state that goes with an answer, as in LangGraph's `Command`. */
export interface StateChange {
  readonly update?: Record<string, unknown> | readonly (readonly [string, unknown])[] | undefined;
  /** Nodes to run beside those that were interrupted. */
  readonly goto?: string | Send | readonly (string | Send)[] | undefined;
}

/** A write with a negative index can be replaced. These count up from here, well below LangGraph's own. */
const FIRST_INDEX = -1_000_000;
const NO_WRITE = "__no_writes__";
/** Channels that take any number of values in one step. In any other, a later value replaces an earlier one. */
const ACCUMULATING = ["BinaryOperatorAggregate", "DeltaChannel", "Topic"];

/** A DeltaChannel replays its writes on every read, and would give a message without an id a new one each time. */
function withMessageIds(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withMessageIds);
  if (BaseMessage.isInstance(value)) return Object.assign(value, { id: value.id ?? uniqueId() });
  return isMessageLike(value) ? { id: uniqueId(), ...value } : value;
}

/** An edge or a `goto` starts a node at most once in a step, so a `goto` to a finished node would do nothing. */
function hasRun({ tasks, finished }: Step, node: string): boolean {
  return tasks.some(({ id, name, path }) => name === node && path?.[0] === "__pregel_pull" && finished.has(id));
}

async function writesOf({ graph }: RunContext, root: Step, { update, goto }: StateChange): Promise<PendingWrite[]> {
  if (typeof (update ?? {}) !== "object") throw invalidArgument("update must be an object of channels and values.");
  const entriesOf = (fields: StateChange["update"]): PendingWrite[] =>
    Array.isArray(fields) ? fields : Object.entries(fields ?? {});
  for (const [channel] of entriesOf(update)) {
    if (!channelType(graph, channel))
      throw invalidArgument(`update names ${quote(channel)}, which is not in the state.`);
  }
  const command = new Command({ update: update as Record<string, unknown> });
  if (update) await pregelOf(graph)._validateInput?.(command);
  const writes = entriesOf(command.update as StateChange["update"]).map(
    ([channel, value]): PendingWrite => [
      channel,
      channelType(graph, channel) === "DeltaChannel" ? withMessageIds(value) : value,
    ],
  );
  for (const target of [goto ?? []].flat()) {
    const node = typeof target === "string" ? target : target?.node;
    if (node === END) continue;
    if (!channelType(graph, GOTO_PREFIX + node))
      throw invalidArgument(`goto names ${quote(String(node))}, which is not a node.`);
    if (typeof target === "string" && hasRun(root, node))
      throw invalidArgument(`goto names ${quote(node)}, which has already run in this step. A Send can run it again.`);
    writes.push(typeof target === "string" ? [GOTO_PREFIX + node, "__start__"] : [TASKS, target]);
  }
  return writes;
}

/** Throws the reducer's own error if the graph would refuse these writes by the caller. Nothing is stored. */
export async function checkWrites(
  context: RunContext,
  root: Step | undefined,
  writes: readonly PendingWrite[],
): Promise<void> {
  const { graph, values, threadId } = context;
  // Reducers may change their arguments, so they get copies.
  const copies = await values.load(
    await Promise.all(writes.map((write) => resolvePending(values.dump(write, write[0])))),
  );
  const tuple = root
    ? await loadTuple(values, threadId, root.stored)
    : { config: configOf(threadId, "", "new"), checkpoint: emptyCheckpoint() };
  await tasksAfter(graph, { ...tuple, pendingWrites: asCallerWrites(copies as PendingWrite[]) });
}

/** The writes that make a change at the root's checkpoint, on top of earlier ones, and those that take it back. */
export async function planChange(
  context: RunContext,
  root: Step,
  change: StateChange,
): Promise<[writes: CallerWrites, undo: CallerWrites] | []> {
  const added = await writesOf(context, root, change);
  if (added.length === 0) return [];
  const stored = inOrder(root.stored.writes).filter(({ taskId }) => taskId === CALLER_TASK);
  const values = await context.values.load(stored.map(({ value }) => value));
  const before = new Map(stored.map(({ index, channel }, i): [number, PendingWrite] => [index, [channel, values[i]]]));
  // Writing a Send replaces those of the step, so they are written again in front of it.
  const writesSends = (writes: readonly PendingWrite[]): boolean => writes.some(([channel]) => channel === TASKS);
  if (writesSends(added) && !writesSends([...before.values()])) {
    added.unshift(
      ...[root.tuple?.checkpoint.channel_values[TASKS] ?? []].flat(2).map((send): PendingWrite => [TASKS, send]),
    );
  }

  const after = new Map(before);
  const changed = new Set<number>();
  for (const write of added) {
    const replaces = !ACCUMULATING.includes(channelType(context.graph, write[0]) ?? "");
    const earlier = replaces ? [...after].find(([index, [channel]]) => index < 0 && channel === write[0]) : undefined;
    const index = earlier?.[0] ?? FIRST_INDEX + after.size;
    after.set(index, write);
    changed.add(index);
  }
  await checkWrites(context, root, [...after.values()]);
  const pick = (from: ReadonlyMap<number, PendingWrite>): CallerWrites => ({
    checkpointId: root.stored.id,
    writes: [...changed].map((index) => [index, ...(from.get(index) ?? [NO_WRITE, null])]),
  });
  return [pick(after), pick(before)];
}
