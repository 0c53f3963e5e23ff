import type { RunnableConfig } from "@langchain/core/runnables";
import { INTERRUPT } from "@langchain/langgraph/web";
import { CaptureCache } from "../../codec/capture.js";
import { fieldOf } from "../../codec/data.js";
import { outputOf, withHandler } from "../../pregel/index.js";
import { deleteLogLater, type Hold, LogAppender, type SegmentStart } from "../../runs/index.js";
import type { Tuple } from "../../threads/index.js";
import type { RunContext } from "../context.js";
import type { Interrupt } from "../state/steps.js";
import { isOfWaitTask, WAIT_TASK, withoutWaits } from "../state/waits.js";
import { chunksOf } from "./chunks.js";
import { withCopies } from "./copies.js";
import { Drafts, stepCheckpoint } from "./drafts.js";
import { type Chunk, eventId, type RunEvent, type StreamOptions } from "./events.js";
import { type Ending, type LiveLog, liveLogsOf } from "./live.js";
import { Observer, restartsBefore } from "./observer.js";
import { RecentEvents } from "./recent.js";
import { baseFieldsOf, captureEvent, type Entry, observeEntry, StoredLog } from "./stored.js";

interface Source {
  readonly context: RunContext;
  readonly hold: Hold;
  readonly stream: StreamOptions;
  readonly isPrivate: (field: string) => boolean;
}

/** What a segment follows in its log. */
interface Earlier {
  readonly drafts: Drafts;
  readonly lastId: string;
  readonly restarts: boolean;
}

function withoutWaitsIn(chunk: Chunk): Chunk | undefined {
  if (isOfWaitTask(chunk) || isOfWaitTask(chunk.data) || chunk.namespace.at(-1)?.startsWith(WAIT_TASK))
    return undefined;
  if ((chunk.mode !== "values" && chunk.mode !== "updates") || Array.isArray(chunk.data)) return chunk;
  const data = withoutWaits(chunk.data);
  return data === chunk.data ? chunk : data === undefined ? undefined : { ...chunk, data };
}

/** Streams a run into its log. Readers in this process get each event at once, and others when it has been flushed. */
export class LogWriter implements LiveLog {
  readonly runId: string;
  readonly recent: RecentEvents;
  readonly drafts: Drafts;
  isComplete = false;
  closed: LiveLog["closed"];
  #restarts: boolean;
  #hasRestarted = false;
  readonly #context: RunContext;
  readonly #hold: Hold;
  readonly #stream: StreamOptions;
  readonly #isPrivate: Source["isPrivate"];
  readonly #start: SegmentStart;
  readonly #appender: LogAppender;
  readonly #cache = new CaptureCache();

  /** Starts a segment of the held run's log, at the root checkpoint that the run starts or continues from. */
  static async open(
    context: RunContext,
    hold: Hold,
    stream: StreamOptions,
    root: Tuple | undefined,
    {
      isPrivate = () => false,
      isWoken,
    }: { isPrivate?: Source["isPrivate"] | undefined; isWoken?: boolean | undefined },
  ): Promise<LogWriter> {
    const { number: log, crashes } = hold.run;
    const isNew = crashes === undefined && !isWoken;
    const earlier = new StoredLog(context, log);
    const drafts = isNew ? new Drafts() : await earlier.readDrafts();
    const baseFields = await baseFieldsOf(context, root);
    const start = { log, holder: hold, segment: hold.head.commits, base: root?.id, baseFields, row: earlier.row };
    // A node runs again after its wait, so what it had streamed before that is void.
    const restarts = isWoken ? drafts.at(root?.id) !== undefined : !isNew;
    return new LogWriter({ context, hold, stream, isPrivate }, start, { drafts, lastId: earlier.lastId, restarts });
  }

  private constructor({ context, hold, stream, isPrivate }: Source, start: SegmentStart, earlier: Earlier) {
    const { threads, threadId } = context;
    this.runId = hold.run.id;
    this.recent = new RecentEvents(earlier.lastId);
    this.drafts = earlier.drafts;
    this.#restarts = earlier.restarts;
    this.#context = context;
    this.#hold = hold;
    this.#stream = stream;
    this.#isPrivate = isPrivate;
    this.#start = start;
    this.#appender = new LogAppender(threads, threadId, start, (error) => hold.noteFailure(error));
    for (const [channel, data] of start.baseFields) this.#cache.set(channel, data);
    liveLogsOf(threads).opened(threadId, this);
  }

  /** Calls the graph once, and resolves to its output. */
  async drive(input: never, config: RunnableConfig): Promise<unknown> {
    const { graph } = this.#context;
    if (this.#restarts) {
      this.#hasRestarted = true;
      const isCurrent = this.drafts.follows(this.#hold.head.history.latest);
      const cutOff = this.drafts.restart();
      await this.#emit({ namespace: [], mode: "restart", data: { discarded: isCurrent ? cutOff : [] } }, config);
    }
    this.#restarts = true;
    let state: unknown;
    let interrupts: Interrupt[] | undefined;
    const observer = new Observer(this.#isPrivate);
    for await (const raw of chunksOf(graph, this.#stream, input, withHandler(graph, config, observer))) {
      const chunk = withoutWaitsIn(raw);
      if (!chunk || (chunk.mode === "messages" && observer.isPrivate(chunk))) continue;
      if (chunk.mode === "values" && chunk.namespace.length === 0) {
        const raised = (chunk.data as { [INTERRUPT]?: Interrupt[] } | null | undefined)?.[INTERRUPT];
        if (raised) interrupts = [...(interrupts ?? []), ...raised];
        else state = chunk.data;
      }
      for (const restart of observer.hasFailures ? restartsBefore(chunk, observer, this.drafts) : []) {
        this.#hasRestarted = true;
        await this.#emit(restart, config);
      }
      const waiting = this.#emit(observer.errors.withError(chunk), config);
      if (waiting) await waiting;
    }
    return outputOf(graph, state, interrupts);
  }

  /** Stores the rest of the log. If that fails, readers still get the outcome and the saved state. */
  async finish(isComplete: boolean): Promise<void> {
    const last: Entry = { namespace: [], mode: "end", data: undefined, at: undefined };
    this.isComplete = isComplete;
    try {
      if (isComplete) await this.#appender.append(await captureEvent(this.#context.values, last));
      await this.#appender.flush();
    } catch {}
  }

  /** Call it once this process has let go of the run. It resolves when the log is deleted, and never rejects. */
  async close(ending: Ending | undefined): Promise<void> {
    const { threads, threadId } = this.#context;
    this.#appender.close();
    this.closed = { ending };
    liveLogsOf(threads).closed(threadId, this);
    if (!ending) return;
    // A reader who comes back late needs such a log, to learn which version 3 messages were never saved.
    const isNeededLater = this.#stream.version === "v3" && (this.#hasRestarted || !this.isComplete);
    await deleteLogLater(threads, threadId, ending.head.incarnation, this.#start.log - (isNeededLater ? 1 : 0));
  }

  #emit(chunk: Chunk, config: RunnableConfig): Promise<void> | undefined {
    const { threads, threadId, values } = this.#context;
    const appender = this.#appender;
    const entry = { ...chunk, at: stepCheckpoint(config, this.#hold.head) };
    observeEntry(this.drafts, entry);
    const id = eventId(this.#start.log, this.#start.segment, appender.count);
    let isWhole = true;
    const data = captureEvent(values, entry, this.#cache, () => (isWhole = false));
    const event = { id, runId: this.runId, ...chunk };
    if (chunk.mode === "values" && isWhole && !(data instanceof Promise))
      event.data = withCopies(chunk.data, fieldOf(data, "data"));
    this.recent.add(event as RunEvent, appender.bytes, appender.count - appender.stored);
    liveLogsOf(threads).notify(threadId);
    // A reader who outlives this process can be told to drop a message only if the log has its id.
    const isUrgent = chunk.mode === "messages" && (chunk.data as { event?: string }).event === "message-start";
    if (data instanceof Promise) return data.then((settled) => appender.append(settled, isUrgent));
    return appender.append(data, isUrgent);
  }
}
