import { Command } from "@langchain/langgraph/web";
import { uuidv7 } from "uuidv7";
import { prefixRange } from "../backend/keys.js";
import { now } from "../base/clock.js";
import { fromWire } from "../codec/wire.js";
import { fingerprintOf } from "../pregel/index.js";
import {
  deleteLogs,
  type NewRun,
  noteOf,
  OLD_LIST,
  type OldNote,
  PRUNED_MESSAGE,
  readPlan,
  readRows,
  type Run,
  RunChange,
  type RunError,
  type Strategy,
} from "../runs/index.js";
import { plainRow } from "../storage/rows.js";
import type { Snapshot, StoredHead, Transaction } from "../threads/index.js";
import { dump, load, type RunContext } from "./context.js";
import type { StreamOptions } from "./events/events.js";
import type { Host } from "./host.js";
import { actionOf, type Position, type RunRequest, type StoredConfig } from "./request.js";
import type { Breakpoints } from "./state/breakpoints.js";
import { dumpPlan, loadPlan, NO_PLAN, type OldPlan } from "./state/plan.js";
import { readGraphState, type ThreadStatus } from "./state/status.js";
import type { RunDetails } from "./submission.js";

// Formats 1 and 2 had no record of a run. This makes records of what they had, once for each thread: the note in the
// head, the plan, and a server's list of runs with the requests of the queued ones.

/** An entry of the server's list. */
interface OldEntry extends RunDetails {
  readonly runId: string;
  readonly assistantId: string;
  readonly createdAt: Date;
  readonly updatedAt: Date;
  readonly strategy: Strategy;
  readonly status: "pending" | "running" | "success" | "error" | "interrupted";
  /** A prune leaves only its name. */
  readonly error?: Partial<RunError> | undefined;
  readonly config?: StoredConfig & Breakpoints;
}

interface OldRequest {
  readonly input?: unknown;
  readonly command?: object;
  readonly checkpoint?: Position;
}

/** A record that has yet to get its number. */
interface Draft {
  readonly run: Omit<Run, "number">;
  readonly details?: RunDetails | undefined;
  readonly request?: RunRequest | undefined;
  readonly interrupts?: ThreadStatus["interrupts"];
}

const OUTCOMES = { success: "finished", error: "failed", interrupted: "cancelled" } as const;

function errorOf({ name = "Error", message = PRUNED_MESSAGE, ...rest }: Partial<RunError> = {}): RunError {
  return { ...rest, name, message };
}

class Conversion {
  readonly #context: RunContext;
  readonly #tx: Transaction;
  readonly #old: OldNote;
  readonly #entries: readonly OldEntry[];
  readonly #plan: OldPlan;

  constructor(context: RunContext, tx: Transaction, old: OldNote, entries: readonly OldEntry[], plan: OldPlan) {
    this.#context = context;
    this.#tx = tx;
    this.#old = old;
    this.#entries = entries;
    this.#plan = plan;
  }

  /** What is known of the run with this id, which only a server listed. */
  #draft(id: string | undefined, stream: StreamOptions | undefined, changes: Partial<Run>): Draft {
    const entry = this.#entries.find(({ runId }) => runId === id);
    const { interruptBefore, interruptAfter, ...config } = entry?.config ?? {};
    const logged = entry?.stream ?? stream;
    const fields: NewRun = {
      id: id ?? uuidv7(),
      graph: entry?.assistantId ?? fingerprintOf(this.#context.graph),
      served: entry !== undefined,
      strategy: entry?.strategy ?? "interrupt",
      output: logged ? "log" : "value",
      owner: undefined,
    };
    const [createdAt, updatedAt] = [entry?.createdAt.getTime() ?? now(), entry?.updatedAt.getTime() ?? now()];
    const breakpoints = (interruptBefore ?? interruptAfter) ? { interruptBefore, interruptAfter } : undefined;
    return {
      run: { ...fields, createdAt, updatedAt, phase: "ended", ...changes },
      details: logged && { stream: logged, metadata: entry?.metadata, extra: entry?.extra },
      request: { input: null, onUnfinished: "supersede", stream: logged, breakpoints, config: entry && config },
    };
  }

  /** The run that holds the thread, and the input that waited behind it. */
  held(): Draft[] {
    if (this.#tx.head.lease?.token === undefined) return [];
    const { crashes = 0, progress } = this.#old;
    const cancelOf = ({ superseded, rollsBack }: Pick<OldPlan, "superseded" | "rollsBack">): Run["cancel"] =>
      superseded ? (rollsBack ? "rollback" : "close") : undefined;
    const { run, queued = [] } = this.#plan;
    const cancel = cancelOf(this.#plan);
    const phase = cancel ? "stopping" : "running";
    const since = run?.since ?? this.#tx.head.commits;
    const behind = queued.map((each): Draft => {
      const draft = this.#draft(each.run?.id, each.run?.stream, { phase: "queued", cancel: cancelOf(each) });
      const from = "checkpoint_id" in each.from ? (each.from as Position) : undefined;
      return {
        ...draft,
        request: { ...(draft.request as RunRequest), input: each.input, from, breakpoints: each.breakpoints },
      };
    });
    return [this.#draft(run?.id, run?.stream, { phase, cancel, since, crashes, progress }), ...behind];
  }

  /** The runs that have ended. The end of the last one was only in the head. `status` is the thread's. */
  ended(held: readonly Draft[], status: ThreadStatus): Draft[] {
    const { logged, outcome, error, rolledBack, at } = this.#old;
    const listed = this.#entries.filter(({ status }) => status !== "pending").map(({ runId }) => runId);
    const lastId = held.length > 0 ? undefined : logged.at(-1)?.id;
    const ids = [...listed.filter((id) => id !== lastId), ...(lastId === undefined ? [] : [lastId])];
    return ids.flatMap((id): Draft | [] => {
      const entry = this.#entries.find(({ runId }) => runId === id);
      if (held.some(({ run }) => run.id === id) || (id === lastId && rolledBack)) return [];
      if (entry && entry.status in OUTCOMES) {
        return this.#draft(id, undefined, {
          outcome: OUTCOMES[entry.status as "success"],
          error: entry.error && errorOf({ ...entry.error, ...(id === lastId && error) }),
          ...(id === lastId && { since: 0, checkpoint: at }),
        });
      }
      // These formats forgot how a run had ended if a call that did not come through the server came next.
      if (id !== lastId) return this.#draft(id, undefined, { outcome: "finished" });
      const pause =
        at === this.#tx.head.history.latest && (status.state === "interrupted" || status.state === "paused")
          ? status.state
          : undefined;
      const failure = error || outcome === "failed" ? errorOf(error) : undefined;
      const how = outcome === "stopped" ? "cancelled" : failure ? "failed" : (pause ?? "finished");
      const draft = this.#draft(id, {}, { outcome: how, error: failure, since: 0, checkpoint: at });
      return how === "interrupted" ? { ...draft, interrupts: status.interrupts } : draft;
    });
  }

  queued(requests: ReadonlyMap<string, OldRequest | undefined>): Draft[] {
    return [...requests].map(([id, asked]) => {
      const draft = this.#draft(id, undefined, { phase: "queued" });
      const input = asked?.command ? new Command(asked.command) : asked?.input;
      return { ...draft, request: { ...(draft.request as RunRequest), ...actionOf(input), from: asked?.checkpoint } };
    });
  }
}

/** Reads the server's list and its queued requests, and removes them. */
async function takeList(
  context: RunContext,
  tx: Transaction,
  snapshot: Snapshot,
): Promise<[OldEntry[], Map<string, OldRequest | undefined>]> {
  const take = async (name: string): Promise<object | undefined> => {
    const key = tx.keys.attachment(name);
    const row = (await readRows(snapshot, [key])).get(key);
    if (row) tx.delete(key);
    if (row?.chunks !== undefined) tx.deleteRange(prefixRange(tx.keys.chunks(row.chunks)));
    return load(context, fromWire(row?.value));
  };
  const { runs = [] } = ((await take(OLD_LIST)) ?? {}) as { runs?: OldEntry[] };
  const requests = new Map<string, OldRequest | undefined>();
  for (const { runId, status } of runs) if (status === "pending") requests.set(runId, await take(runId));
  return [runs, requests];
}

async function convert(
  context: RunContext,
  tx: Transaction,
  snapshot: Snapshot,
  old: OldNote,
  status: ThreadStatus,
): Promise<void> {
  const change = await RunChange.open(tx);
  const plan = change.note.hasPlan ? await loadPlan(context, await readPlan(snapshot, snapshot.head.commits)) : NO_PLAN;
  const [entries, requests] = await takeList(context, tx, snapshot);
  const conversion = new Conversion(context, tx, old, entries, plan);
  const held = conversion.held();
  const ended = conversion.ended(held, status);
  const drafts = [...ended, ...held, ...conversion.queued(requests)];

  // A run's number is that of its log, which only the last run to start can still need.
  const lastStarted = ended.length - (held.length > 0 ? 0 : 1);
  const log = (held.length > 0 ? (plan as OldPlan).run?.log : old.logged.at(-1)?.log) ?? tx.head.commits;
  deleteLogs(tx, 0, log);
  for (const [i, { run, details, request, interrupts }] of drafts.entries()) {
    const number = log + i - lastStarted;
    if (number < 1) continue;
    const rows = {
      details: details && context.values.capture(details, "run"),
      request: await dump(context, request, "request"),
      interrupts: interrupts && (await dump(context, interrupts, "interrupts")),
    };
    change.adopt({ ...run, number }, rows);
    if (run.phase === "ended") change.note = { ...change.note, last: { id: run.id, number } };
  }
  if (held.length > 1) {
    // Sync takes a new plan for a change, so it is rewritten only where input has moved from it to the queue.
    change.setPlan(await dumpPlan(context, { ...plan, queued: undefined } as OldPlan), tx.head.lease?.pendingInput);
  }
  if (held.length > 0) tx.putRow(plainRow(tx.keys.written(""), null));
  const { left } = change.note;
  change.note = { ...change.note, old: undefined, left: left && { ...left, graph: ended.at(-1)?.run.graph } };
  change.store();
}

/** Converts a thread's runs if an earlier format stored them. It does not count as a use of the thread. */
export async function upgrade(host: Host, threadId: string): Promise<void> {
  const { threads } = host.thread(threadId);
  const context = await host.contextOf(threadId, await threads.readHead(threadId));
  const { status } = await readGraphState(context, { peek: true });
  await threads.mutate(threadId, async (tx) => {
    const { old } = noteOf(threadId, tx.head);
    if (old && tx.snapshot) await convert(context, tx, tx.snapshot, old, status);
    else tx.abandon();
  });
}

/** A thread's head, once its runs have records. */
export async function upgraded(host: Host, threadId: string): Promise<StoredHead | null> {
  const { threads } = host.thread(threadId);
  const head = await threads.readHead(threadId);
  if (!noteOf(threadId, head).old) return head;
  await upgrade(host, threadId);
  return threads.readHead(threadId);
}
