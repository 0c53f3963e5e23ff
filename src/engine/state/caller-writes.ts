import { BaseMessage } from "@langchain/core/messages";
import { Command, END, type Send } from "@langchain/langgraph/web";
import { emptyCheckpoint, type PendingWrite, TASKS } from "@langchain/langgraph-checkpoint";
import { uniqueId } from "../../base/clock.js";
import { invalidArgument, quote } from "../../base/errors.js";
import { configOf, inOrder, loadTuple } from "../../langgraph/tuples.js";
import {
  asCallerWrites,
  CALLER_TASK,
  channelKind,
  gotoWrite,
  isPulled,
  NO_WRITE,
  parseInput,
  tasksAfter,
  updateWrites,
} from "../../pregel/index.js";
import type { Tuple } from "../../threads/index.js";
import { dump, type RunContext } from "../context.js";
import { isMessageLike } from "./history.js";
import type { CallerWrites } from "./plan.js";
import type { Step } from "./steps.js";

// A Command's `update` and `goto` are stored as the caller's writes to the checkpoint, and a second Command there
// would lose the first one's. So an answer stores those writes itself, in the same commit as its plan.

/** A change to the state that goes with an answer, as in LangGraph's `Command`. */
export interface StateChange {
  readonly update?: Record<string, unknown> | readonly (readonly [string, unknown])[] | undefined;
  /** Nodes to run beside those that were interrupted. */
  readonly goto?: string | Send | readonly (string | Send)[] | undefined;
}

/** A write with a negative index can be replaced. These count up from here, well below LangGraph's own. */
const FIRST_INDEX = -1_000_000;

/** A DeltaChannel replays its writes on every read, and would give a message without an id a new one each time. */
function withMessageIds(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withMessageIds);
  if (BaseMessage.isInstance(value)) return Object.assign(value, { id: value.id ?? uniqueId() });
  return isMessageLike(value) ? { id: uniqueId(), ...value } : value;
}

/** An edge or a `goto` starts a node at most once in a step, so a `goto` to a finished node would do nothing. */
function hasRun({ tasks, finished }: Step, node: string): boolean {
  return tasks.some((task) => task.name === node && isPulled(task) && finished.has(task.id));
}

export async function changeWrites(
  { graph }: RunContext,
  root: Step,
  { update, goto }: StateChange,
): Promise<PendingWrite[]> {
  const command = new Command({ update: update as Record<string, unknown> });
  if (update) await parseInput(graph, command);
  const writes = updateWrites(command).map(
    ([channel, value]): PendingWrite => [
      channel,
      channelKind(graph, channel) === "delta" ? withMessageIds(value) : value,
    ],
  );
  for (const target of [goto ?? []].flat()) {
    if (target === END) continue;
    if (typeof target === "string" && hasRun(root, target))
      throw invalidArgument(
        `goto names ${quote(target)}, which has already run in this step. A Send can run it again.`,
      );
    writes.push(gotoWrite(target));
  }
  return writes;
}

/** Throws the reducer's own error if the graph would refuse these writes at a checkpoint. Nothing is stored. */
export async function checkWrites(
  context: RunContext,
  at: Tuple | undefined,
  writes: readonly PendingWrite[],
): Promise<void> {
  const { graph, saver, values, threadId } = context;
  // Reducers may change their arguments, so they get copies.
  const copies = await values.load(await Promise.all(writes.map((write) => dump(context, write, write[0]))));
  const tuple = at
    ? await loadTuple(values, threadId, at)
    : { config: configOf(threadId, "", "new"), checkpoint: emptyCheckpoint() };
  await tasksAfter(graph, { ...tuple, pendingWrites: asCallerWrites(copies as PendingWrite[]) }, at && saver);
}

/** The writes that add these to the root's checkpoint, on top of earlier ones, and those that take them back. */
export async function planCallerWrites(
  context: RunContext,
  root: Step,
  given: readonly PendingWrite[],
): Promise<[writes: CallerWrites, undo: CallerWrites] | []> {
  const added = [...given];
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
    const replaces = !["reducer", "delta"].includes(channelKind(context.graph, write[0]) ?? "");
    const earlier = replaces ? [...after].find(([index, [channel]]) => index < 0 && channel === write[0]) : undefined;
    const index = earlier?.[0] ?? FIRST_INDEX + after.size;
    after.set(index, write);
    changed.add(index);
  }
  await checkWrites(context, root.stored, [...after.values()]);
  const pick = (from: ReadonlyMap<number, PendingWrite>): CallerWrites => ({
    checkpointId: root.stored.id,
    writes: [...changed].map((index) => [index, ...(from.get(index) ?? NO_WRITE)]),
  });
  return [pick(after), pick(before)];
}
