import type { Send } from "@langchain/langgraph/web";
import { uuidv7 } from "uuidv7";
import type { StreamOptions } from "../../agent/background/events.js";
import type { ThreadStatus } from "../../agent/state/run-state.js";
import { CheckpointError } from "../../base/errors.js";
import { equalData, type Node, resolvePending, sizeOf } from "../../codec/data.js";
import type { SaverCore } from "../../langgraph/core.js";
import { type Attachment, readAttachment, writeAttachment } from "../../runs/attachments.js";
import { noteOf } from "../../runs/note.js";
import { setHasQueue } from "../../runs/record.js";
import { type Head, planMetadata, type Transaction } from "../../threads/index.js";

// A thread's runs are listed in one attachment. A queued run has another, with all that it takes to start it.

const INDEX = "runs";
/** The fields of a thread's metadata that every run sets. */
const ASSISTANT_KEYS = ["graph_id", "assistant_id"];
/** How many finished runs the index keeps, so that a long chat does not pay for a record of each turn. */
const MAX_FINISHED = 20;
const MAX_QUEUED = 100;
/** The limit on a run's config and metadata, which the index holds. */
const MAX_ENTRY_BYTES = 65_536;

export type Strategy = "reject" | "interrupt" | "rollback" | "enqueue";
/** `interrupted` means cancelled. A run that ends at an interrupt is a `success`. */
export type RunStatus = "pending" | "running" | "success" | "error" | "interrupted";

/** A run as a client asked for it, validated and safe. It is stored as it is. */
export interface RunSpec {
  readonly assistantId: string;
  /** With neither input nor command, the run continues the thread, or regenerates from `checkpoint`. */
  readonly input?: unknown;
  /** `resume` is one answer, or answers by id. */
  readonly command?:
    | {
        readonly resume?: unknown;
        readonly update?: unknown;
        readonly goto?: string | Send | (string | Send)[] | undefined;
      }
    | undefined;
  readonly checkpoint?:
    | {
        readonly checkpoint_id: string;
        readonly checkpoint_ns?: string | undefined;
        readonly checkpoint_map?: Record<string, string> | undefined;
      }
    | undefined;
  readonly config: RunConfig;
  readonly stream: StreamOptions;
  readonly strategy: Strategy;
  readonly metadata?: Record<string, unknown> | undefined;
  /** Whatever a protocol needs to render the run again. */
  readonly extra?: Record<string, unknown> | undefined;
  /** Merged into the thread's metadata, in the commit that stores the run. */
  readonly threadMetadata?: Record<string, unknown> | undefined;
}

export interface RunConfig {
  readonly configurable?: Record<string, unknown> | undefined;
  readonly context?: Record<string, unknown> | undefined;
  readonly tags?: string[] | undefined;
  readonly metadata?: Record<string, unknown> | undefined;
  readonly recursionLimit?: number | undefined;
  readonly interruptBefore?: string[] | "*" | undefined;
  readonly interruptAfter?: string[] | "*" | undefined;
  readonly durability?: "sync" | "async" | "exit" | undefined;
}

export interface RunRecord {
  readonly runId: string;
  readonly threadId: string;
  readonly assistantId: string;
  readonly createdAt: Date;
  readonly updatedAt: Date;
  readonly strategy: Strategy;
  readonly metadata: Record<string, unknown>;
  readonly extra: Record<string, unknown>;
  readonly stream: StreamOptions;
  readonly status: RunStatus;
  readonly error?: ThreadStatus["error"];
  /** The number of its event log, once it has started. */
  readonly log?: number | undefined;
}

export interface RunEntry extends Omit<RunRecord, "threadId"> {
  /** Whether it answers an interrupt. */
  readonly answers: boolean;
  /** Kept until it has ended, so that a recovery has the same. */
  readonly config?: RunConfig | undefined;
}

export interface RunIndex {
  /** Oldest first. */
  runs: RunEntry[];
  /** What was last merged into the thread's metadata, which the next run then need not read and write again. */
  threadMetadata?: Record<string, unknown> | undefined;
}

export function newEntry({ values }: SaverCore, spec: RunSpec): RunEntry {
  const { assistantId, strategy, metadata = {}, extra = {}, stream, config } = spec;
  const time = new Date();
  const entry = {
    runId: uuidv7(),
    assistantId,
    createdAt: time,
    updatedAt: time,
    strategy,
    metadata,
    extra,
    stream,
    status: "pending",
    answers: spec.command?.resume !== undefined,
    config,
  } as const;
  if (sizeOf(values.capture(entry, "run")) <= MAX_ENTRY_BYTES) return entry;
  throw new CheckpointError(
    "limit_exceeded",
    `A run's config, context and metadata may take ${MAX_ENTRY_BYTES} bytes in all.`,
  );
}

export function finished(entry: RunEntry, status: RunStatus, error?: ThreadStatus["error"], at = new Date()): RunEntry {
  return { ...entry, status, error, updatedAt: at, config: undefined };
}

/** The end of a run is recorded only in the head, which spares it a commit. The next change to the index copies it. */
function settle(threadId: string, head: Head, entry: RunEntry): RunEntry | [] {
  if (entry.status !== "running") return entry;
  const { logged, outcome, error, rolledBack } = noteOf(threadId, head);
  // A call that did not come through the server has taken the thread since, and how this run ended is not known.
  if (!head.lease || !logged.some(({ id }) => id === entry.runId))
    return finished(entry, "success", undefined, entry.updatedAt);
  if (head.lease.token !== undefined) return entry;
  if (rolledBack) return [];
  return finished(
    entry,
    outcome === "stopped" ? "interrupted" : error ? "error" : "success",
    error,
    new Date(head.lease.renewedAt),
  );
}

function indexOf(
  { values }: SaverCore,
  threadId: string,
  head: Head | undefined,
  stored: Attachment | undefined,
): RunIndex {
  if (!head || !stored) return { runs: [] };
  const index = values.revive(stored.value) as RunIndex;
  return { ...index, runs: index.runs.flatMap((entry) => settle(threadId, head, entry)) };
}

/** A thread's head and runs, in one round trip if the head is cached. */
export async function readRuns(
  core: SaverCore,
  threadId: string,
): Promise<{ head: Head | undefined; runs: RunEntry[] }> {
  const found = await core.threads.read(threadId, async (snapshot) => {
    const stored = await readAttachment(snapshot, INDEX);
    return { head: snapshot.head, runs: indexOf(core, threadId, snapshot.head, stored).runs };
  });
  return found ?? { head: undefined, runs: [] };
}

export async function readSpec(
  { threads, values }: SaverCore,
  threadId: string,
  runId: string,
): Promise<RunSpec | undefined> {
  const stored = await threads.read(threadId, (snapshot) => readAttachment(snapshot, runId));
  return stored && ((await values.load([stored.value]))[0] as RunSpec);
}

/** Adds a change of the index to a transaction. `added` is the run that the change brings in, if any. */
export async function changeRuns(
  core: SaverCore,
  tx: Transaction,
  change: (runs: RunEntry[]) => RunEntry[],
  added?: { readonly runId: string; readonly spec: RunSpec },
): Promise<void> {
  const { values, records } = core;
  const stored = await readAttachment(tx.snapshot, INDEX);
  const index = indexOf(core, tx.threadId, tx.snapshot?.head, stored);
  const idsQueuedIn = (runs: readonly RunEntry[]): string[] =>
    runs.flatMap(({ runId, status }) => (status === "pending" ? runId : []));
  const before = idsQueuedIn(index.runs);
  const runs = change(index.runs);
  const queued = idsQueuedIn(runs);
  if (queued.length > MAX_QUEUED)
    throw new CheckpointError("limit_exceeded", `It already has ${MAX_QUEUED} queued runs.`);
  for (const runId of before) {
    if (!queued.includes(runId)) writeAttachment(tx, runId, await readAttachment(tx.snapshot, runId));
  }
  if (added && queued.includes(added.runId) && !before.includes(added.runId)) {
    writeAttachment(tx, added.runId, undefined, await resolvePending(values.dump(added.spec, "input")));
  }

  const threadMetadata = added?.spec.threadMetadata ?? index.threadMetadata;
  const patch = values.capture(threadMetadata, "metadata");
  // A client may have changed its own fields since they were last merged.
  const hasClientFields = Object.keys(added?.spec.threadMetadata ?? {}).some((key) => !ASSISTANT_KEYS.includes(key));
  if (patch && (hasClientFields || !equalData(patch, values.capture(index.threadMetadata, "metadata"))))
    await planMetadata(tx, records, patch as Node);
  const dropped = runs.filter(({ status }) => status !== "pending" && status !== "running").slice(0, -MAX_FINISHED);
  const kept = runs.filter((entry) => !dropped.includes(entry));
  writeAttachment(tx, INDEX, stored, values.capture({ runs: kept, threadMetadata }, "runs"));
  setHasQueue(tx, queued.length > 0);
}
