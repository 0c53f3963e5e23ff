import {
  type CheckpointPendingWrite,
  type PendingWrite,
  RESUME,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { CALLER_TASK } from "../pregel/index.js";

interface WritesCall {
  readonly taskId: string;
  readonly path: string;
  readonly writes: PendingWrite[];
}

/** Whether these are the writes of a node, as opposed to input or to an answer that is stored under its interrupt's id. */
function isNode(taskId: string, writes: readonly PendingWrite[]): boolean {
  return taskId !== CALLER_TASK && writes.some(([channel]) => channel !== RESUME);
}

/**
 * The `putWrites` calls that store these writes. Tuples omit task paths, so each node gets one made up that keeps its
 * place. Input has none, so that an answer which comes later moves no node.
 */
export function callsOf(pendingWrites: readonly CheckpointPendingWrite[]): WritesCall[] {
  const tasks = new Map<string, PendingWrite[]>(pendingWrites.map(([taskId]) => [taskId, []]));
  // An ordinary write's index is its place in the call, which the special ones must not shift.
  const specialLast = (a: CheckpointPendingWrite, b: CheckpointPendingWrite): number =>
    Number(Object.hasOwn(WRITES_IDX_MAP, a[1])) - Number(Object.hasOwn(WRITES_IDX_MAP, b[1]));
  for (const [taskId, channel, value] of pendingWrites.toSorted(specialLast)) tasks.get(taskId)?.push([channel, value]);
  let nodes = 0;
  return [...tasks].map(([taskId, writes]) => {
    return { taskId, writes, path: isNode(taskId, writes) ? String(nodes++).padStart(10, "0") : "" };
  });
}

/** Leaves out what two savers may revive differently: LangChain's objects, and the type of a BigInt. */
function comparable(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return (value as { lc?: unknown } | null | undefined)?.lc ? null : value;
}

/**
 * One mark for each write, and for each answer that a node has had. A step only gains marks as it goes on, even
 * though its interrupts and answers overwrite earlier ones.
 */
export function progressOf(pendingWrites: readonly CheckpointPendingWrite[]): Set<string> {
  const marks = new Set<string>();
  for (const { taskId, writes } of callsOf(pendingWrites)) {
    writes.forEach(([channel, value], index) => {
      marks.add(`${taskId} ${Object.hasOwn(WRITES_IDX_MAP, channel) ? channel : index}`);
      if (channel !== RESUME || !isNode(taskId, writes) || !Array.isArray(value)) return;
      value.forEach((answer, i) => marks.add(`${taskId} answer ${i} ${JSON.stringify(answer, comparable)}`));
    });
  }
  return marks;
}
