import type { RunnableConfig } from "@langchain/core/runnables";
import { INTERRUPT } from "@langchain/langgraph/web";
import { describeError } from "../../base/errors.js";
import { CaptureCache } from "../../codec/capture.js";
import { RunLock } from "../../runs/lock.js";
import { LogAppender, type SegmentStart } from "../../runs/log/appender.js";
import type { Tuple } from "../../threads/index.js";
import { type Graph, pregelOf, type RunContext } from "../graph.js";
import type { BackgroundRun } from "../state/intent.js";
import type { ThreadStatus } from "../state/run-state.js";
import type { Interrupt } from "../state/steps.js";
import { chunksOf } from "./chunks.js";
import { Drafts, stepCheckpoint } from "./drafts.js";
import { type Chunk, eventId, type RunEvent } from "./events.js";
import { type LiveLog, LiveRuns, liveRunsOf } from "./live.js";
import { RecentEvents } from "./recent.js";
import { baseFieldsOf, captureEvent, type Entry, observeEntry, StoredLog } from "./stored.js";

/** Streams a run into its log. Readers in this process get each event at once, and others when it has been flushed. */
export class LogWriter implements LiveLog {
  readonly runId: string;
  readonly recent: RecentEvents;
  closed: LiveLog["closed"];
  /** Whether a reader who comes back late still needs the log, to learn which version 3 messages were never saved. */
  isNeededLater = false;
  #state: unknown;
  #interrupts: Interrupt[] | undefined;
  #end: ThreadStatus | undefined;
  #restarts: boolean;
  readonly #context: RunContext;
  readonly #run: BackgroundRun;
  readonly #lock: RunLock;
  readonly #segment: number;
  readonly #appender: LogAppender;
  readonly #cache = new CaptureCache();
  readonly #drafts: Drafts;
  readonly #live: LiveRuns;

  /** Starts a segment of the run's log, at the root checkpoint that the run starts or continues from. */
  static async open(
    context: RunContext,
    run: BackgroundRun,
    lock: RunLock,
    root: Tuple | undefined,
    isNew: boolean,
  ): Promise<LogWriter> {
    const earlier = new StoredLog(context, run.log);
    const drafts = isNew ? new Drafts() : await earlier.readDrafts();
    const baseFields = await baseFieldsOf(context, root);
    const start = {
      log: run.log,
      token: lock.token,
      segment: lock.head.commits,
      base: root?.id,
      baseFields,
      row: earlier.row,
    };
    return new LogWriter(context, run, lock, start, { drafts, lastId: earlier.lastId, isNew });
  }

  private constructor(
    context: RunContext,
    run: BackgroundRun,
    lock: RunLock,
    start: SegmentStart,
    earlier: { readonly drafts: Drafts; readonly lastId: string; readonly isNew: boolean },
  ) {
    const { threads, threadId } = context;
    this.runId = run.id;
    this.#context = context;
    this.#run = run;
    this.#lock = lock;
    this.#segment = start.segment;
    this.recent = new RecentEvents(earlier.lastId);
    this.#restarts = !earlier.isNew;
    this.#appender = new LogAppender(threads, threadId, start, (error) => lock.noteFailure(error));
    for (const [channel, data] of start.baseFields) this.#cache.set(channel, data);
    this.#drafts = earlier.drafts;
    this.#live = liveRunsOf(threads);
    this.#live.keepDrafts(threadId, lock.token, this.#drafts);
    this.#live.opened(threadId, this);
  }

  flush(): Promise<void> {
    return this.#appender.flush();
  }

  /** Calls the graph once, and resolves to its output. */
  async drive(input: never, config: RunnableConfig): Promise<unknown> {
    const { graph } = this.#context;
    if (this.#restarts) {
      this.isNeededLater = this.#run.stream.version === "v3";
      const discarded = this.#drafts.at(this.#lock.head.history.latest).flatMap(({ id }) => id ?? []);
      await this.#emit({ namespace: [], mode: "restart", data: { discarded } }, config);
    }
    this.#restarts = true;
    this.#interrupts = undefined;
    for await (const chunk of chunksOf(graph, this.#run.stream, input, config)) {
      if (chunk.mode === "values" && chunk.namespace.length === 0) this.#noteValues(chunk.data);
      const waiting = this.#emit(chunk, config);
      if (waiting) await waiting;
    }
    return outputOf(graph, this.#state, this.#interrupts);
  }

  /** Stores the rest of the log, with how the run ended. Without an error, it came to an end or a pause. */
  async finish(failure?: { readonly error: unknown }): Promise<void> {
    if (failure) this.isNeededLater = this.#run.stream.version === "v3";
    const raised = this.#interrupts;
    const interrupts = [...new Map(raised?.map((interrupt) => [interrupt.id, interrupt])).values()];
    const end: ThreadStatus = failure
      ? { state: "failed", interrupts: [], error: describeError(failure.error) }
      : { state: !raised ? "idle" : interrupts.length > 0 ? "interrupted" : "paused", interrupts };
    const entry: Entry = { namespace: [], mode: "end", data: end, at: undefined };
    await this.#appender.append(await captureEvent(this.#context.values, entry));
    await this.flush();
    this.#end = end;
  }

  /** Call it once the run no longer holds the thread, or has made way for the next. */
  close(): void {
    if (this.closed) return;
    this.#appender.close();
    this.closed = { end: this.#end };
    this.#live.closed(this.#context.threadId, this);
  }

  #noteValues(data: unknown): void {
    const raised = (data as { [INTERRUPT]?: Interrupt[] } | null | undefined)?.[INTERRUPT];
    if (raised) this.#interrupts = [...(this.#interrupts ?? []), ...raised];
    else this.#state = data;
  }

  #emit(chunk: Chunk, config: RunnableConfig): Promise<void> | undefined {
    const appender = this.#appender;
    const entry = { ...chunk, at: stepCheckpoint(config, this.#lock.head) };
    observeEntry(this.#drafts, entry);
    const id = eventId(this.#run.log, this.#segment, appender.count);
    this.recent.add({ id, runId: this.runId, ...chunk } as RunEvent, appender.bytes, appender.count - appender.stored);
    this.#live.notify(this.#context.threadId);
    const data = captureEvent(this.#context.values, entry, this.#cache);
    // A reader who outlives this process can be told to drop a message only if the log has its id.
    const isUrgent = chunk.mode === "messages" && (chunk.data as { event?: string }).event === "message-start";
    if (data instanceof Promise) return data.then((settled) => appender.append(settled, isUrgent));
    return appender.append(data, isUrgent);
  }
}

/** What `invoke` would have returned. */
function outputOf(graph: Graph, state: unknown, interrupts: readonly Interrupt[] | undefined): unknown {
  const { outputChannels } = pregelOf(graph);
  const fields = Array.isArray(outputChannels) ? Object.entries(state ?? {}) : undefined;
  const output = fields ? Object.fromEntries(fields.filter(([key]) => outputChannels?.includes(key))) : state;
  return interrupts && typeof (output ?? {}) === "object" ? { ...(output as object), [INTERRUPT]: interrupts } : output;
}
