import { ERROR, INTERRUPT, RESUME } from "@langchain/langgraph-checkpoint";
import { callsOf } from "../../langgraph/migrate-writes.js";
import {
  CALLER_TASK,
  CHECKPOINT_VERSION,
  dueNodes,
  type Edges,
  learnEdges,
  modernCheckpoint,
  modernWrites,
  NO_WRITE,
  namespaceIn,
  nodeChannelsOf,
  type StepTask,
  tasksOfStep,
} from "../../pregel/index.js";
import { InterruptIds } from "./interrupts.js";
import { matchTasks, nodeOf } from "./match-tasks.js";
import { graphOf, Namespaces } from "./namespaces.js";
import type { Note } from "./report.js";
import { readStep, type Step, type StoredStep, type TaskWrites } from "./stored-step.js";
import type { Entry, Tables } from "./tables.js";
import { type Waiting, waitingIn, withWaiting } from "./unstored-interrupts.js";

type Writes = TaskWrites["writes"];

/** Python keeps only the `repr` of an exception. */
function asError(value: unknown): unknown {
  return typeof value === "string" ? { name: /^\w+(?=\()/.exec(value)?.[0] ?? "Error", message: value } : value;
}

function translateWrites({ checkpoint }: StoredStep, edges: Edges, task: TaskWrites, interrupts: object[]): Writes {
  const writes = task.writes.flatMap(([channel, value]): Writes => {
    // A task keeps the answers that it has taken. The caller's copy of one would also answer the next interrupt.
    if (channel === INTERRUPT || (channel === RESUME && task.id === CALLER_TASK)) return [];
    return channel === ERROR ? [[ERROR, asError(value)]] : modernWrites(checkpoint, edges, [channel, value]);
  });
  if (interrupts.length > 0) writes.push([INTERRUPT, interrupts]);
  // With no write at all, a task that has finished would run again.
  return writes.length === 0 && task.id !== CALLER_TASK ? [NO_WRITE] : writes;
}

/** Gives each task its new id, and a path that keeps its writes in the order in which they were applied. */
function placeTasks(tasks: readonly TaskWrites[], matches: ReadonlyMap<string, StepTask>): TaskWrites[] {
  const paths = new Map(tasks.map(({ id, path }) => [id, matches.get(id)?.path ?? path]));
  const calls = callsOf(
    tasks.flatMap(({ id, writes }) =>
      writes.map(([channel, value]) => [id, channel, value] as [string, string, unknown]),
    ),
  );
  return calls.map(({ taskId, path, writes }) => ({
    id: matches.get(taskId)?.id ?? taskId,
    path: paths.get(taskId) || path,
    writes,
  }));
}

/** Rewrites the steps of one thread as today's LangGraph.js would have stored them. */
export class Translation {
  /** What it could not settle. */
  readonly notes: Set<Note> = new Set();
  readonly #tables: Tables;
  readonly #threadId: string;
  readonly #entries: readonly Entry[];
  /** The last checkpoint of each namespace. */
  readonly #last: ReadonlyMap<string, Entry>;
  readonly #namespaces: Namespaces;
  readonly #interruptIds = new InterruptIds();
  readonly #edges = new Map<string, Edges>();
  readonly #learnedFrom = new Set<string>();
  #waiting: readonly Waiting[] = [];

  constructor(tables: Tables, threadId: string, entries: readonly Entry[]) {
    this.#tables = tables;
    this.#threadId = threadId;
    this.#entries = entries;
    this.#last = new Map(entries.map((entry) => [entry.ns, entry]));
    this.#namespaces = new Namespaces(this.#last.keys());
  }

  /** Oldest first, so that a task has its new id before its subgraph needs that for a namespace. */
  *steps(): Generator<Step> {
    if (this.#last.size > 1) this.#noteInterrupts();
    for (const entry of this.#entries) yield this.#translate(entry, false);
  }

  /** The steps with interrupts go through once before, since a task shows the id that its subgraph only gives later. */
  #noteInterrupts(): void {
    const root = this.#last.get("");
    if (root) this.#waiting = waitingIn(readStep(this.#tables, this.#threadId, root));
    const ids = new Set(this.#tables.writtenTo(this.#threadId, INTERRUPT));
    for (const { ns } of this.#waiting) ids.add(this.#last.get(ns)?.id ?? "");
    for (const entry of this.#entries) if (ids.has(entry.id)) this.#translate(entry, true);
  }

  #translate(entry: Entry, notesInterrupts: boolean): Step {
    const isOpen = this.#last.get(entry.ns)?.id === entry.id;
    const stored = withWaiting(readStep(this.#tables, this.#threadId, entry), isOpen ? this.#waiting : []);
    const { checkpoint, metadata } = stored;
    const namespaces = this.#namespaces;
    const ns = namespaces.renamed(stored.ns);
    const edges = this.#edgesOf(stored);
    const due = dueNodes(
      checkpoint,
      edges,
      stored.tasks.flatMap((task) => nodeOf(stored, task, namespaces) ?? []),
    );
    const place = { step: (metadata.step ?? 0) + 1, storedNs: stored.ns, ns };
    const matches = matchTasks(stored, tasksOfStep(checkpoint, due, place), namespaces);
    for (const [id, task] of matches) namespaces.note(id, task);
    if (stored.isCurrent && ns === stored.ns) return { ...stored, tasks: placeTasks(stored.tasks, matches) };

    const tasks = stored.tasks.map((task): TaskWrites => {
      const match = matches.get(task.id);
      if (isOpen && !match && task.id !== CALLER_TASK) this.notes.add("unknownTask");
      const taskNs = namespaceIn(ns, `${match?.name}:${match?.id ?? task.id}`);
      if (notesInterrupts) this.#interruptIds.note(task, taskNs);
      return { ...task, writes: translateWrites(stored, edges, task, this.#interruptIds.renamed(task, taskNs)) };
    });
    if (isOpen && nodeChannelsOf(checkpoint).length > 0) this.notes.add("oldEdges");
    const parents = Object.entries(metadata.parents ?? {}).map(([each, id]) => [namespaces.renamed(each), id]);
    return {
      ns,
      parent: stored.parent,
      checkpoint: modernCheckpoint(checkpoint, due),
      metadata: { ...metadata, parents: Object.fromEntries(parents) },
      tasks: placeTasks(tasks, matches),
    };
  }

  /** A namespace's last checkpoint shows the edges that were taken after this one too. */
  #edgesOf({ ns, checkpoint }: StoredStep): Edges {
    const edges: Edges = this.#edges.get(graphOf(ns)) ?? new Map();
    if (checkpoint.v >= CHECKPOINT_VERSION) return edges;
    this.#edges.set(graphOf(ns), edges);
    learnEdges(edges, checkpoint);
    if (!this.#learnedFrom.has(ns))
      learnEdges(edges, readStep(this.#tables, this.#threadId, this.#last.get(ns) as Entry).checkpoint);
    this.#learnedFrom.add(ns);
    return edges;
  }
}
