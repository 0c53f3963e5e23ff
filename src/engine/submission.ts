import type { RunnableConfig } from "@langchain/core/runnables";
import { isCommand } from "@langchain/langgraph/web";
import type { PendingWrite } from "@langchain/langgraph-checkpoint";
import { uuidv7 } from "uuidv7";
import { retryIfStale } from "../base/conflict.js";
import { CheckpointError, invalidArgument, messageOf } from "../base/errors.js";
import { type Data, type Node, sizeOf } from "../codec/data.js";
import { fingerprintOf } from "../pregel/index.js";
import { changeRuns, type NewRun, type Run, type RunChange, runsIn, type Strategy } from "../runs/index.js";
import { type Head, planMetadata, type Transaction } from "../threads/index.js";
import { applyCancel } from "./cancel.js";
import { dump, load, type RunContext } from "./context.js";
import type { StreamOptions } from "./events/events.js";
import type { Host } from "./host.js";
import { type RunKey, takeKey } from "./idempotency.js";
import { hasUnstoredValues } from "./lending.js";
import { unknownInterrupt } from "./planning.js";
import type { Reported } from "./reports.js";
import { checkRequest, continuesWork, lastingPart, requireFork, type RunRequest, splitUntracked } from "./request.js";
import { checkWrites } from "./state/caller-writes.js";
import { readGraphState } from "./state/status.js";
import { isAttended, readerOf } from "./turns.js";

/** The limit on a served run's config and details. */
const MAX_DETAILS_BYTES = 65_536;

/** What a run's readers need to know of it. It is kept as long as the run's record. */
export interface RunDetails {
  readonly stream?: Pick<StreamOptions, "version"> | undefined;
  readonly metadata?: Record<string, unknown> | undefined;
  /** Whatever a protocol needs to render the run again. */
  readonly extra?: Record<string, unknown> | undefined;
  readonly assistantId?: string | undefined;
  readonly key?: RunKey | undefined;
  readonly isDeleted?: boolean | undefined;
}

export interface Firing {
  readonly id?: string;
  readonly due: number;
  readonly also?: (change: RunChange) => Promise<void>;
}

/** A run as it is handed to an engine. */
export interface Order extends Pick<RunDetails, "metadata" | "extra" | "key"> {
  /** The name of the graph. An engine that does not serve has only one. */
  readonly graph: string;
  readonly request: RunRequest;
  readonly strategy: Strategy;
  /** Makes it a run that is cancelled from the start, and so only closes the work that it would continue. */
  readonly cancel?: "close" | undefined;
  /** Merged into the thread's metadata, in the commit that stores the run. */
  readonly threadMetadata?: Record<string, unknown> | undefined;
  /** Set if its request ends once it is stored. Its client may have a stream `open` on the thread, or open a `new` one. */
  readonly reader?: "open" | "new" | undefined;
  /** Makes it a run that time starts: at once on a free thread, or else not at all. `also` joins the commit that stores it. */
  readonly firing?: Firing | undefined;
  /** The head at which the caller has found no earlier run with its `key`. */
  readonly seen?: Head | undefined;
}

export function busyError(): CheckpointError {
  return new CheckpointError("thread_busy", "It already has a run. Wait for that, or let the new one queue.");
}

/** A caller's own run, from its arrival until the store has it. */
export class Submission {
  readonly context: RunContext;
  readonly fields: NewRun;
  /** The fields of the input that are not stored. */
  readonly untracked: object | undefined;
  request: RunRequest;
  config: RunnableConfig;
  /** Its record as it was first stored, and the thread's incarnation then. */
  run: Run | undefined;
  incarnation: string | undefined;
  readonly #host: Host;
  readonly #order: Order;
  readonly #details: Data;
  readonly #copy: Promise<Data>;
  #writes: readonly PendingWrite[] = [];
  /** Whether a commit has been planned with it, which may have taken effect even if it seemed to fail. */
  #mayBeStored = false;

  /** Copies the request at once, since it may wait long for its turn. It throws if that cannot be stored. */
  constructor(host: Host, threadId: string, order: Order, config: RunnableConfig, isStreamed: boolean) {
    const context = host.named(threadId, order.graph);
    const { request, metadata, extra, key } = order;
    const { stream, assistantId } = request;
    const served = host.serving !== undefined;
    const [input, untracked] = splitUntracked(context.graph, request.input);
    this.context = context;
    this.untracked = untracked;
    this.request = request;
    this.config = config;
    this.fields = {
      id: order.firing?.id ?? uuidv7(),
      graph: served ? order.graph : fingerprintOf(context.graph),
      served,
      // A second click on Approve must not stop the run that the first one started.
      strategy: continuesWork(request) && order.strategy !== "reject" ? "enqueue" : order.strategy,
      output: stream ? "log" : isStreamed ? "stream" : "value",
      owner: host.id,
      ...(host.serving?.reports && { isReported: true }),
      ...(order.firing && { due: order.firing.due }),
    };
    this.#host = host;
    this.#order = order;
    const details: RunDetails = {
      stream: stream?.version && { version: stream.version },
      metadata,
      extra,
      assistantId,
      key,
    };
    const given = Object.entries(details).filter(([, detail]) => detail !== undefined);
    this.#details = stream && context.values.capture(Object.fromEntries(given), "run");
    if (sizeOf(this.#details) + sizeOf(context.values.capture(request.config, "run")) > MAX_DETAILS_BYTES) {
      throw new CheckpointError(
        "limit_exceeded",
        `A run's config, context and metadata may take ${MAX_DETAILS_BYTES} bytes in all.`,
      );
    }
    this.#copy = dump(context, { ...request, input }, "request");
    this.#copy.catch(() => {});
  }

  get cancel(): Order["cancel"] {
    return this.#order.cancel;
  }

  get firing(): Order["firing"] {
    return this.#order.firing;
  }

  /** A caller of `durableThread` gets the graph's own error. A client must be told that the fault is its own. */
  refusalOf(error: unknown): unknown {
    if (!this.fields.served || error instanceof CheckpointError) return error;
    return invalidArgument(
      `The graph refused the ${this.request.change?.update || isCommand(this.request.input) ? "update" : "input"}. ${messageOf(error)}`,
    );
  }

  async check(): Promise<void> {
    const { context } = this;
    this.request = (await load<RunRequest>(context, await this.#copy)) as RunRequest;
    this.#writes = await checkRequest(context, this.request, this.config, this.untracked).catch((error: unknown) => {
      throw this.refusalOf(error);
    });
  }

  /** Adds the run to a change. A run that starts in the same commit has its input in the plan. */
  async add(change: RunChange, isQueued: boolean, owner: string = this.#host.id): Promise<Run> {
    const { context } = this;
    const needsConfig = hasUnstoredValues(this.config, this.fields.served ? (this.request.config ?? {}) : undefined);
    const fields = { ...this.fields, owner, ...(needsConfig && { needsConfig }) };
    const stored = isQueued ? this.request : this.request.stream && lastingPart(this.request);
    const request = stored && (await dump(context, stored, "request"));
    const { key, seen } = this.#order;
    if (key) takeKey(change, key, seen);
    if (fields.served) await this.#nameAssistant(change);
    await this.firing?.also?.(change);
    this.#mayBeStored = true;
    const run = change.add(fields, { request, details: this.#details, about: this.#about });
    const { cancel } = this;
    return cancel ? change.apply(run, { type: "cancel", cancel, keepsInput: true }) : run;
  }

  /** Adds it as a run that was cancelled or refused before its time. */
  addEnded(change: RunChange, end: Pick<Run, "outcome" | "error" | "cancel">): void {
    change.addEnded(this.fields, { details: this.#details, about: this.#about }, end);
  }

  get #about(): Data {
    const { user, assistantId } = this.request;
    const { graph } = this.fields;
    const { serving } = this.#host;
    const about: Reported | undefined = serving?.reports && {
      user,
      assistantId: assistantId ?? graph,
      ...(assistantId && { graphId: graph }),
      isStateless: serving.isStateless,
    };
    return this.context.values.capture(about, "user");
  }

  /** Looks for the run in the store, if a commit that seemed to fail may have put it there. */
  async findStored(): Promise<boolean> {
    const { threads, threadId } = this.context;
    if (this.#mayBeStored) await threads.read(threadId, (snapshot) => this.#find(snapshot));
    return this.run !== undefined;
  }

  /**
   * Stores the run in the queue of a thread that it could not take, and applies its strategy in the same commit.
   * Resolves to the runs before it that are not cancelled. `isLeft` says that it is for its client's reader to start.
   */
  async enqueue(isLeft: boolean): Promise<Run[]> {
    const { threads, threadId } = this.context;
    const { strategy, served } = this.fields;
    const asked = this.request;
    await retryIfStale(() => this.#checkBusy()).catch((error: unknown) => {
      throw this.refusalOf(error);
    });
    const plan = async (tx: Transaction, change: RunChange): Promise<[Run, Run[]]> => {
      const { unfinished } = change;
      // To `durableThread`, a crashed run is unfinished work. To a server's client, it is a run like any other.
      const isBusy = served || (await isAttended(this.#host, threadId, tx.head, unfinished[0]));
      if (isBusy && strategy === "reject" && unfinished.some(({ cancel }) => !cancel)) throw busyError();
      const cancels = isBusy && (strategy === "interrupt" || strategy === "rollback");
      for (const run of cancels ? unfinished : [])
        applyCancel(this.context, change, run, strategy === "rollback" ? "rollback" : "close", true);
      this.request = cancels ? { ...asked, onUnfinished: "supersede" } : asked;
      const ahead = change.unfinished.filter(({ cancel }) => !cancel);
      return [await this.add(change, true, isLeft && ahead.length === 0 ? readerOf(this.#host) : undefined), ahead];
    };
    const stored = await threads.mutate(threadId, async (tx) => {
      if (this.#mayBeStored && tx.snapshot && (await this.#find(tx.snapshot))) return tx.abandon();
      return [tx.head.incarnation, ...(await changeRuns(tx, (change) => plan(tx, change)))] as const;
    });
    if (!stored) return [];
    [this.incarnation, this.run] = stored;
    if (strategy === "interrupt" || strategy === "rollback") this.#host.report(threadId);
    return stored[2];
  }

  /** Puts the run's assistant in the thread's metadata, with any fields that the request has for it. */
  async #nameAssistant(change: RunChange): Promise<void> {
    const { values, records } = this.context;
    const { graph } = this.fields;
    const { assistantId = graph } = this.request;
    const assistant = assistantId === graph ? graph : `${assistantId} ${graph}`;
    const given = this.#order.threadMetadata ?? {};
    if (assistant === change.note.assistant && Object.keys(given).length === 0) return;
    const patch = values.capture({ ...given, graph_id: graph, assistant_id: assistantId }, "metadata");
    await planMetadata(change.tx, records, patch as Node);
    change.note = { ...change.note, assistant };
  }

  /** What can be refused before the run's turn is refused now, so that it cancels nothing and its caller knows. */
  async #checkBusy(): Promise<void> {
    const { context } = this;
    const { threads, threadId } = context;
    const { from, answers } = this.request;
    if (answers) {
      const { plan, status } = await readGraphState(context, { peek: true });
      // It would wait in the queue for as long as the run does, only to be refused.
      if (status.state === "waiting") throw unknownInterrupt(Object.keys(answers)[0] as string);
      const repeated = plan.answered?.find((id) => id in answers);
      if (repeated !== undefined && this.fields.served) throw unknownInterrupt(repeated);
      return;
    }
    const fork = from && (await requireFork(context, from));
    const { strategy } = this.fields;
    if (this.#writes.length === 0 || fork?.ns || (strategy !== "interrupt" && strategy !== "rollback")) return;
    await checkWrites(context, fork ?? (await threads.getCheckpoint(threadId, "", undefined)), this.#writes);
  }

  async #find(snapshot: NonNullable<Transaction["snapshot"]>): Promise<boolean> {
    this.run = (await runsIn(snapshot, this.context.threadId)).find(({ run }) => run.id === this.fields.id)?.run;
    this.incarnation = snapshot.head.incarnation;
    return this.run !== undefined;
  }
}
