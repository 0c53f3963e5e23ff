import type { RunLock } from "../../runs/lock.js";
import { deleteLogLater } from "../../runs/log/timing.js";
import type { Tuple } from "../../threads/index.js";
import type { RunContext } from "../graph.js";
import type { BackgroundRun } from "../state/intent.js";
import { liveRunsOf } from "./live.js";
import { LogWriter } from "./writer.js";

/** The event logs of the runs that one call carries out: as a rule its own, after any that it has to finish first. */
export class RunLogs {
  readonly #context: RunContext;
  readonly #lock: RunLock;
  readonly #last: BackgroundRun | undefined;
  /** The commit in which this call took the thread. A log with a lower number was begun by another. */
  readonly #claim: number;
  #writer: LogWriter | undefined;

  constructor(context: RunContext, lock: RunLock, runs: readonly BackgroundRun[]) {
    this.#context = context;
    this.#lock = lock;
    this.#last = runs.at(-1);
    this.#claim = lock.head.commits;
  }

  async open(run: BackgroundRun, root: Tuple | undefined): Promise<LogWriter> {
    this.#writer = await LogWriter.open(this.#context, run, this.#lock, root, run.log >= this.#claim);
    return this.#writer;
  }

  /** Tells the readers of the open log that its run is over. */
  close(): void {
    this.#writer?.close();
  }

  /** Call it when the call has let go of the thread. It resolves when the logs are deleted, and never rejects. */
  async end(stopped: boolean): Promise<void> {
    const { threads, threadId } = this.#context;
    const { head, token } = this.#lock;
    this.close();
    liveRunsOf(threads).ended(threadId, token, stopped);
    // A run that is stopped, or that could not release the thread, still needs its log to be closed or recovered.
    if (!this.#last || stopped || head.lease?.token !== undefined) return;
    await deleteLogLater(threads, threadId, head.incarnation, this.#last.log - (this.#writer?.isNeededLater ? 1 : 0));
  }
}
