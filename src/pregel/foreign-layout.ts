import { START } from "@langchain/langgraph/web";
import { type Checkpoint, INTERRUPT, type PendingWrite, TASKS } from "@langchain/langgraph-checkpoint";
import { isTrigger } from "./checkpoints.js";
import { GOTO_PREFIX } from "./internals.js";

// The channels of a checkpoint that Python or an early LangGraph.js wrote, as today's LangGraph.js has them.

/** The layout that LangGraph.js writes today. */
export const CHECKPOINT_VERSION: number = 4;

/**
 * The nodes that each node's plain edges lead to. Before layout 3, a node wrote a channel of its own name, which the
 * next node watched. So a checkpoint shows such an edge only once it has been taken.
 */
export type Edges = Map<string, Set<string>>;

type Values = Record<string, unknown>;

const JOIN = /^join:([^:]+):([^:]+)$/;
const OLD_TRIGGER = /^(?:start|__start__|branch:[^:]+:[^:]*):([^:]+)$/;

export function learnEdges(edges: Edges, { versions_seen }: Checkpoint): void {
  const nodes = Object.keys(versions_seen).filter((name) => !name.startsWith("__"));
  for (const node of nodes) {
    for (const from of Object.keys(versions_seen[node] ?? {})) {
      if (nodes.includes(from)) edges.set(from, (edges.get(from) ?? new Set<string>()).add(node));
    }
  }
}

/** Whether this is the channel, or the write, by which a node of an old layout told that it had run. */
export function isNodeChannel({ v, versions_seen }: Checkpoint, channel: string, value?: unknown): boolean {
  return v < 3 && channel !== START && (Object.hasOwn(versions_seen, channel) || value === channel);
}

/** The nodes that a channel of an old layout starts. `undefined` for any other channel. */
function oldTargets(checkpoint: Checkpoint, edges: Edges, channel: string, value: unknown): string[] | undefined {
  const [, target] = OLD_TRIGGER.exec(channel) ?? [];
  if (target !== undefined) return [target];
  return isNodeChannel(checkpoint, channel, value) ? [...(edges.get(channel) ?? [])] : undefined;
}

function targetsOf(checkpoint: Checkpoint, edges: Edges, channel: string): string[] {
  if (channel === START) return [START];
  if (channel.startsWith(GOTO_PREFIX)) return [channel.slice(GOTO_PREFIX.length)];
  const joined = JOIN.exec(channel)?.[2];
  return joined ? [joined] : (oldTargets(checkpoint, edges, channel, undefined) ?? []);
}

/** A channel that waits for the end of the run has a flag beside its value. */
function isDeferred(value: unknown): value is [unknown, boolean] {
  return Array.isArray(value) && typeof value[1] === "boolean";
}

function isReady(channel: string, value: unknown): boolean {
  if (channel !== START && isDeferred(value)) return value[1] && isReady(channel, value[0]);
  const sources = JOIN.exec(channel)?.[1];
  return sources === undefined || sources.split("+").every((source) => [...(value as string[])].includes(source));
}

/** Python's version is a padded counter and a random part. The counter alone orders those of one channel. */
function counterOf(version: unknown): number {
  return (typeof version === "number" ? version : Number.parseInt(String(version), 10)) || 0;
}

export interface Triggers {
  /** The channels that the node watches, as far as the checkpoint shows them, and those that start it now. */
  readonly watched: string[];
  readonly fired: string[];
}

/** The nodes that have just run, in a layout that does not say where their plain edges lead. */
export function nodeChannelsOf(checkpoint: Checkpoint): string[] {
  return Object.keys(checkpoint.channel_values)
    .filter((channel) => isNodeChannel(checkpoint, channel))
    .sort();
}

/** The nodes that a checkpoint of any layout starts by an edge. Those that have `begun` were due, by whichever edge. */
export function dueNodes(checkpoint: Checkpoint, edges: Edges, begun: readonly string[]): Map<string, Triggers> {
  const { channel_values: values, channel_versions: versions, versions_seen: seen } = checkpoint;
  const nodes = new Map<string, Triggers>();
  for (const channel of Object.keys(versions).sort()) {
    for (const node of targetsOf(checkpoint, edges, channel)) {
      const triggers = nodes.get(node) ?? { watched: [], fired: [] };
      nodes.set(node, triggers);
      triggers.watched.push(channel);
      const isNew = counterOf(versions[channel]) > counterOf(seen[node]?.[channel]);
      if (isNew && Object.hasOwn(values, channel) && isReady(channel, values[channel])) triggers.fired.push(channel);
    }
  }
  const sent = sendsOf(checkpoint).map(({ node }) => node);
  for (const node of begun) {
    if (nodes.get(node)?.fired.length || sent.includes(node)) continue;
    nodes.set(node, { watched: [], fired: nodeChannelsOf(checkpoint) });
  }
  return new Map([...nodes].filter(([, { fired }]) => fired.length > 0));
}

/** Python's prebuilt agents send each tool call to their tools in a form of their own. */
function modernSend(send: unknown, values: Values): unknown {
  const { node, args } = (send ?? {}) as { node?: string; args?: Values };
  if (node !== "tools" || !args) return send;
  const isListed = Array.isArray(args) && args.length === 1 && args[0]?.type === "tool_call";
  if (!isListed && args.__type !== "tool_call_with_context") return send;
  const state = isListed ? Object.fromEntries(Object.entries(values).filter(([name]) => !isTrigger(name))) : args.state;
  return Object.assign(send as object, {
    args: { ...(state as Values), lg_tool_call: isListed ? args[0] : args.tool_call },
  });
}

/** The Sends of a checkpoint. An early Topic kept a set before its list. */
export function sendsOf(checkpoint: Checkpoint): { readonly node: string }[] {
  const sends = checkpoint.channel_values[TASKS] ?? (checkpoint as { pending_sends?: unknown }).pending_sends;
  return ([sends ?? []].flat(2) as { node: string }[]).filter((send) => !(send instanceof Set));
}

function modernJoin(value: unknown): unknown {
  return isDeferred(value) ? [modernJoin(value[0]), value[1]] : [...(value as string[])];
}

/** `due` are the nodes that it starts. */
export function modernCheckpoint(checkpoint: Checkpoint, due: ReadonlyMap<string, Triggers>): Checkpoint {
  const isKept = ([channel]: [string, unknown]): boolean => !oldTargets(checkpoint, new Map(), channel, undefined);
  const counters = (versions: object): Record<string, number> =>
    Object.fromEntries(
      Object.entries(versions)
        .filter(isKept)
        .map(([channel, version]) => [channel, counterOf(version)]),
    );
  const kept = Object.entries(checkpoint.channel_values).filter(isKept);
  const values = Object.fromEntries(
    kept.map(([channel, value]) => [channel, JOIN.test(channel) ? modernJoin(value) : value]),
  );
  const versions = counters(checkpoint.channel_versions);
  const highest = Math.max(1, ...Object.values(checkpoint.channel_versions).map(counterOf));
  for (const [node, { fired }] of due) {
    if (fired.some(isModernTrigger)) continue;
    values[GOTO_PREFIX + node] = null;
    versions[GOTO_PREFIX + node] = highest;
  }
  const sends = sendsOf(checkpoint).map((send) => modernSend(send, values));
  if (sends.length > 0) versions[TASKS] ??= highest;
  if (TASKS in versions) values[TASKS] = sends;
  const seen = Object.fromEntries(
    Object.entries(checkpoint.versions_seen).map(([node, each]) => [node, counters(each)]),
  );
  // A resumed run marks only its own graph's channels as seen. Any other would bring a breakpoint back for ever.
  seen[INTERRUPT] = { ...versions };
  const { id, ts } = checkpoint;
  return {
    v: CHECKPOINT_VERSION,
    id,
    ts: new Date(ts).toISOString(),
    channel_values: values,
    channel_versions: versions,
    versions_seen: seen,
  };
}

export function isModernTrigger(channel: string): boolean {
  return isTrigger(channel) && !OLD_TRIGGER.test(channel);
}

/** What a task of today would have written in the place of this write. */
export function modernWrites(checkpoint: Checkpoint, edges: Edges, [channel, value]: PendingWrite): PendingWrite[] {
  if (channel === TASKS) return [[channel, modernSend(value, checkpoint.channel_values)]];
  const targets = oldTargets(checkpoint, edges, channel, value);
  return targets?.map((node) => [GOTO_PREFIX + node, null]) ?? [[channel, value]];
}
