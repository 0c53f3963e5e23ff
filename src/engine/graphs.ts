import { channelKind, fingerprintOf, type Graph } from "../pregel/index.js";
import { leftOf, noteOf } from "../runs/index.js";
import type { Head } from "../threads/index.js";
import type { ThreadContext } from "./context.js";
import { stepOf } from "./state/steps.js";

/** The graphs that an engine can run, by name. There is at least one. */
export type Graphs = ReadonlyMap<string, Graph>;

/** The names that a run's `graph` can stand for: a name is itself, and a fingerprint may fit several graphs. */
export function namesFor(graphs: Graphs, graph: string | undefined): string[] {
  if (graph === undefined || graphs.has(graph)) return graph === undefined ? [] : [graph];
  return [...graphs].flatMap(([name, each]) => (fingerprintOf(each) === graph ? name : []));
}

/**
 * The one rule for a thread's graph. It is that of the run which has the thread, or which left its latest checkpoint.
 * Failing that, it is one that has the nodes which the thread waits for: first one that a run or the thread's metadata
 * has named, and then the one that knows most of its channels.
 */
export async function graphOfThread(
  graphs: Graphs,
  thread: ThreadContext,
  head: Head | null | undefined,
): Promise<string> {
  const { threads, threadId, values } = thread;
  const all = [...graphs.keys()];
  if (all.length === 1 || !head) return all[0] as string;
  const note = noteOf(threadId, head);
  const own = namesFor(graphs, note.run?.graph ?? leftOf(threadId, head)?.graph);
  if (own.length === 1) return own[0] as string;

  const [entry, stored] = await Promise.all([
    threads.getThread(threadId),
    threads.getCheckpoint(threadId, "", undefined),
  ]);
  const { graph_id, assistant_id } = (entry ? values.revive(entry.metadata) : {}) as Record<string, unknown>;
  const { channel_versions = {} } = (values.revive(stored?.checkpointFields) ?? {}) as { channel_versions?: object };
  const named = [...namesFor(graphs, note.left?.graph), graph_id, assistant_id];
  const ranked = await Promise.all(
    (own.length > 0 ? own : all).map(async (name) => {
      const graph = graphs.get(name) as Graph;
      const step = stored && (await stepOf({ ...thread, graph }, stored, graph).catch(() => undefined));
      const fits = !stored || step?.missing.length === 0;
      const known = Object.keys(channel_versions).filter((channel) => channelKind(graph, channel)).length;
      return { name, fits, place: named.includes(name) ? named.indexOf(name) : named.length, known };
    }),
  );
  ranked.sort((a, b) => Number(b.fits) - Number(a.fits) || a.place - b.place || b.known - a.known);
  return ranked[0]?.name as string;
}
