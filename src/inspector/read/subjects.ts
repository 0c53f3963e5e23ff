import { INTERRUPT } from "@langchain/langgraph-checkpoint";
import { requireCount, requireId, toId } from "../../base/arguments.js";
import { invalidArgument, unlessDamaged } from "../../base/errors.js";
import type { Data, Node } from "../../codec/data.js";
import { nameOf, readItems } from "../../items/index.js";
import type { SaverCore } from "../../langgraph/core.js";
import { inOrder } from "../../langgraph/tuples.js";
import { isInternalChannel, nodeOfTaskPath } from "../../pregel/index.js";
import { readRun } from "../../runs/index.js";
import { readTuple, type Tuple } from "../../threads/index.js";
import type { Subject } from "../api.js";
import { changesOf } from "./changes.js";
import { schedulesOf } from "./runs.js";
import { deserialized, entriesOf, itemsOf, listOf, recordOf } from "./shapes.js";
import { nextNodes, openTuple } from "./tasks.js";

// Each thing that can be opened is one value, whose fields are the sections that are shown.

function isoTime(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toJSON();
}

/** It leaves out the fields that are `undefined`. */
function fieldsOf(fields: Record<string, Data>): Node {
  return recordOf(Object.entries(fields).filter(([, value]) => value !== undefined));
}

/** Without the graph's reducer, a DeltaChannel can only be shown as what it is rebuilt from. */
async function stateOf({ threads, values }: SaverCore, threadId: string, tuple: Tuple): Promise<Node> {
  const state: (readonly [string, Data])[] = tuple.values.filter(([channel]) => !isInternalChannel(channel));
  const histories =
    tuple.replayed.length > 0 && (await threads.deltaHistory(threadId, tuple.ns, tuple.id, tuple.replayed));
  for (const [channel, { seed, steps }] of histories || []) {
    const writes = await Promise.all(steps.flatMap(inOrder).map(({ value }) => deserialized(values, value)));
    const parts = fieldsOf({ snapshot: await deserialized(values, seed?.[0]), writes: listOf(writes) });
    state.push([channel, recordOf(entriesOf(parts), "DeltaChannel")]);
  }
  return recordOf(state);
}

export interface OpenedCheckpoint {
  readonly tuple: Tuple;
  readonly parent: Tuple | undefined;
  readonly state: Node;
}

/** Without an id, it is the latest. */
export async function openCheckpoint(
  core: SaverCore,
  threadId: string,
  ns: string,
  id: string | undefined,
): Promise<OpenedCheckpoint | undefined> {
  const [stored, parent] =
    (await core.threads.read(threadId, async (snapshot) => {
      const found = await readTuple(snapshot, ns, id);
      return [found, found?.parent ? await unlessDamaged(readTuple(snapshot, ns, found.parent)) : undefined];
    })) ?? [];
  if (!stored) return undefined;
  const tuple = await openTuple(core.values, stored);
  return {
    tuple,
    parent: parent && (await openTuple(core.values, parent)),
    state: await stateOf(core, threadId, tuple),
  };
}

function checkpointSections({ tuple, parent, state }: OpenedCheckpoint): Node {
  const writes = inOrder(tuple.writes).flatMap(({ taskPath, channel, value }) => {
    const node = nodeOfTaskPath(taskPath);
    const key = node === undefined ? channel : `${node} → ${channel}`;
    return (channel === INTERRUPT ? itemsOf(value) : [value]).map((each) => [key, each] as const);
  });
  return fieldsOf({
    "What changed": recordOf(changesOf(tuple, parent).map(({ sign, path, value }) => [`${sign} ${path}`, value])),
    "Pending writes": recordOf(writes),
    State: state,
    Details: recordOf([
      ...entriesOf(fieldsOf({ id: tuple.id, parent: tuple.parent, next: listOf(nextNodes(tuple)) })),
      ["metadata", tuple.metadata],
      ...entriesOf(tuple.checkpointFields),
      ...tuple.values.filter(([channel]) => isInternalChannel(channel)),
    ]),
  });
}

async function itemSections({ records }: SaverCore, path: string): Promise<Node | undefined> {
  const [item] = await readItems(records, [path]);
  if (!item) return undefined;
  const { namespace, key } = nameOf(path);
  const { value, dims, vectors } = item.content;
  const details = fieldsOf({
    namespace: listOf(namespace),
    key,
    created: isoTime(item.createdAt),
    updated: isoTime(item.updatedAt),
    expires: isoTime(item.expiry?.at),
    vectors: vectors.length > 0 ? `${vectors.length / dims} of ${dims} dimensions` : undefined,
  });
  return fieldsOf({ Value: value, Details: details });
}

async function runSections(
  { threads, values }: SaverCore,
  threadId: string,
  number: number,
): Promise<Node | undefined> {
  const { stored, request } = (await readRun(threads, threadId, number)) ?? {};
  if (!stored) return undefined;
  const { id, graph, strategy, phase, outcome, cancel, crashes, checkpoint, error, createdAt, updatedAt } = stored.run;
  const times = { created: isoTime(createdAt), updated: isoTime(updatedAt) };
  return fieldsOf({
    Error: error && values.capture(error, "error"),
    Interrupts: stored.interrupts,
    Request: request,
    Run: fieldsOf({ id, graph, strategy, phase, outcome, cancel, crashes, checkpoint, ...times }),
    Details: stored.details,
  });
}

/** `undefined` if it is gone. A subject may come from a request, so it is checked. */
export async function sectionsOf(core: SaverCore, subject: Subject): Promise<Node | undefined> {
  if (subject?.kind === "item") return itemSections(core, subject.path);
  const threadId = toId(subject?.threadId, "threadId");
  switch (subject.kind) {
    case "checkpoint": {
      const opened = await openCheckpoint(core, threadId, toId(subject.ns, "ns"), requireId(subject.id, "id"));
      return opened && checkpointSections(opened);
    }
    case "run":
      return runSections(core, threadId, requireCount(subject.number, "number", 0));
    case "schedule": {
      const schedule = (await schedulesOf(core, threadId)).find(({ id }) => id === subject.id);
      return schedule && fieldsOf({ Schedule: core.values.capture(JSON.parse(schedule.json), "schedule") });
    }
    case "thread": {
      const thread = await core.threads.getThread(threadId);
      const { createdAt, usedAt } = thread?.head.activity ?? {};
      const details = fieldsOf({ id: threadId, created: isoTime(createdAt), "last used": isoTime(usedAt) });
      return thread && fieldsOf({ Metadata: thread.metadata, Details: details });
    }
    default:
      throw invalidArgument("The subject is of no known kind.");
  }
}
