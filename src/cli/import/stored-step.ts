import { type Checkpoint, type CheckpointMetadata, TASKS } from "@langchain/langgraph-checkpoint";
import { messageOf, quote } from "../../base/errors.js";
import { CHECKPOINT_VERSION } from "../../pregel/index.js";
import type { Entry, Tables } from "./tables.js";
import { decode, languageOf } from "./values/decode.js";
import type { Language } from "./values/json.js";

export interface TaskWrites {
  readonly id: string;
  readonly path: string;
  readonly writes: [channel: string, value: unknown][];
}

/** A checkpoint and the writes of the step after it. */
export interface Step {
  readonly ns: string;
  readonly parent: string | undefined;
  readonly checkpoint: Checkpoint;
  readonly metadata: CheckpointMetadata;
  readonly tasks: readonly TaskWrites[];
}

/** A step with JS values, but with the names and ids that its writer gave it. */
export interface StoredStep extends Step {
  readonly language: Language;
  /** Whether LangGraph.js still writes it so. */
  readonly isCurrent: boolean;
}

/** From the start of the Gregorian calendar, where a UUID's clock begins, to 1970. */
const UUID_EPOCH_MICROS = 12_219_292_800_000_000n;

/** The first releases knew a checkpoint by its time. Today a task's id is made from a UUID, which sorts the same way. */
function asUuid(id: string): string {
  const [, whole, fraction = ""] = /^(\d{4}-\d\d-\d\dT[\d:]{8})(?:\.(\d{1,6}))?(?:Z|\+00:00)$/.exec(id) ?? [];
  if (whole === undefined) return id;
  const micros = BigInt(Date.parse(`${whole}Z`)) * 1000n + BigInt(fraction.padEnd(6, "0")) + UUID_EPOCH_MICROS;
  return (micros * 10n).toString(16).replace(/^(.{8})(.{4})(.{3})$/, "$1-$2-6$3-8000-000000000000");
}

function readTasks(tables: Tables, threadId: string, entry: Entry, language: Language): TaskWrites[] {
  const tasks = new Map<string, TaskWrites>();
  for (const row of tables.writes(threadId, entry)) {
    const task = tasks.get(row.taskId) ?? { id: row.taskId, path: row.path, writes: [] };
    task.writes.push([row.channel, decode(row, language)]);
    tasks.set(task.id, task);
  }
  return [...tasks.values()];
}

function decodeStep(tables: Tables, threadId: string, entry: Entry): StoredStep {
  const row = tables.checkpoint(threadId, entry);
  if (!row) throw new Error("the table's index lists it, but its row is missing");
  const language = languageOf(row.checkpoint);
  const stored = decode(row.checkpoint, language) as (Checkpoint & { pending_sends?: unknown[] }) | null;
  if (!stored?.channel_values || !stored.channel_versions || !stored.versions_seen)
    throw new Error("it is not a checkpoint");
  // Early JS savers kept a step's Sends only as writes of the checkpoint before.
  if (stored.v < CHECKPOINT_VERSION && !stored.pending_sends && row.parent) {
    const rows = tables.writes(threadId, { ns: entry.ns, id: row.parent }).filter(({ channel }) => channel === TASKS);
    stored.pending_sends = rows.map((send) => decode(send, language));
  }
  return {
    language,
    isCurrent: language === "JS" && stored.v >= CHECKPOINT_VERSION,
    ns: entry.ns,
    parent: row.parent ? asUuid(row.parent) : undefined,
    checkpoint: { ...stored, id: asUuid(entry.id) },
    metadata: (decode(row.metadata, language) ?? {}) as CheckpointMetadata,
    tasks: readTasks(tables, threadId, entry, language),
  };
}

export function readStep(tables: Tables, threadId: string, entry: Entry): StoredStep {
  try {
    return decodeStep(tables, threadId, entry);
  } catch (cause) {
    throw new Error(`The checkpoint ${quote(entry.id)} cannot be read: ${messageOf(cause)}.`, { cause });
  }
}
