import { now } from "../base/clock.js";
import type { SaverCore } from "../langgraph/core.js";
import {
  addReport,
  amendReport,
  deleteReport,
  isUnfinished,
  listReports,
  noteOf,
  perSaver,
  readReport,
  type Run,
  type StoredReport,
} from "../runs/index.js";
import type { UsageByModel } from "./execute/meter.js";
import { DELETED } from "./results.js";

/** Whose run a report is about. */
export interface Reported {
  readonly user: unknown;
  readonly assistantId: string;
  /** Only a stored assistant has one. */
  readonly graphId?: string;
  readonly isStateless: boolean;
}

export interface RunEnd extends Reported, Pick<Run, "outcome" | "error"> {
  readonly threadId: string;
  readonly runId: string;
  readonly usage: UsageByModel;
}

export interface ReportOptions {
  /** Without it, reports are left to the other servers of the store. */
  readonly listener: ((end: RunEnd) => unknown) | undefined;
  readonly onError: (error: unknown) => void;
  /** How long a delivery is left to the process that began it, and so how soon one that failed is tried again. */
  readonly leaseMs: number;
}

/** After a deploy that drops the listener, a report must not keep an object's alarm ringing for ever. */
const UNCLAIMED_MS = 24 * 60 * 60 * 1000;

/** The deliveries that a saver has under way, by run. */
const deliveriesOf = /* @__PURE__ */ perSaver(() => new Map<string, Promise<void>>());

/** Tells the application of each served run's end, at least once. None of its methods rejects. */
export class Reports {
  readonly #core: SaverCore;
  readonly #options: ReportOptions;
  #sweptAt = -Infinity;

  constructor(core: SaverCore, options: ReportOptions) {
    this.#core = core;
    this.#options = options;
  }

  get isListening(): boolean {
    return this.#options.listener !== undefined;
  }

  /** Delivers a thread's reports. `takesOver` includes those that another process has begun to deliver. */
  async deliver(threadId: string, takesOver: boolean = false): Promise<void> {
    if (this.isListening || takesOver) await this.#deliverAll(listReports(this.#core.records, threadId), takesOver);
  }

  get isSweepDue(): boolean {
    return this.isListening && !this.#isRecent(this.#sweptAt);
  }

  /** Delivers what a crash or a failure has left, in any thread. */
  async sweep(): Promise<void> {
    this.#sweptAt = now();
    await this.#deliverAll(listReports(this.#core.records), false);
  }

  /** Takes over the report of a stateless run from its store in memory, so that it outlasts this process. */
  async takeFrom(scratch: SaverCore, threadId: string): Promise<void> {
    const move = async (): Promise<void> => {
      for await (const { read } of listReports(scratch.records, threadId)) {
        const report = await read();
        if (report?.ended) await addReport(this.#core.records, report, report.ended);
      }
    };
    await move().catch(this.#options.onError);
    await this.deliver(threadId);
  }

  #isRecent(time: number): boolean {
    return Math.abs(now() - time) < this.#options.leaseMs;
  }

  async #deliverAll(reports: ReturnType<typeof listReports>, takesOver: boolean): Promise<void> {
    const { onError } = this.#options;
    try {
      for await (const { read } of reports) {
        await read()
          .then((report) => report && this.#deliverOnce(report, takesOver))
          .catch(onError);
      }
    } catch (error) {
      onError(error);
    }
  }

  async #deliverOnce(listed: StoredReport, takesOver: boolean): Promise<void> {
    const deliveries = deliveriesOf(this.#core.threads);
    const { runId } = listed;
    const found = await this.#withEnd(listed);
    if (deliveries.has(runId)) return takesOver ? deliveries.get(runId) : undefined;
    if (!found || (!takesOver && this.#isRecent(found[0].triedAt))) return;
    const delivery = this.#deliver(...found).catch(this.#options.onError);
    deliveries.set(runId, delivery);
    await delivery.finally(() => deliveries.delete(runId));
  }

  /** The report as it is once its run has ended, and how that ended. */
  async #withEnd(listed: StoredReport): Promise<[StoredReport, Pick<Run, "outcome" | "error">] | undefined> {
    if (listed.ended) return [listed, listed.ended];
    const { threads, records } = this.#core;
    const { threadId, incarnation, number } = listed;
    const head = await threads.readHead(threadId);
    const isDeleted = head?.incarnation !== incarnation;
    if (!isDeleted && isUnfinished(noteOf(threadId, head), number)) return undefined;
    const report = await readReport(records, listed);
    // Sync ends a crashed run when it moves the thread on.
    return (
      report && [report, report.ended ?? (isDeleted ? { outcome: "failed", error: DELETED } : { outcome: "cancelled" })]
    );
  }

  async #deliver(report: StoredReport, { outcome, error }: Pick<Run, "outcome" | "error">): Promise<void> {
    const { records, values } = this.#core;
    const { listener } = this.#options;
    const { threadId, runId, triedAt } = report;
    if (!listener && triedAt > 0) return now() - triedAt > UNCLAIMED_MS ? deleteReport(records, report) : undefined;
    if (!(await amendReport(records, report, { triedAt: now() })) || !listener) return;
    const usage = (values.revive(report.usage) ?? []) as UsageByModel;
    await listener({ ...(values.revive(report.about) as Reported), threadId, runId, outcome, error, usage });
    await deleteReport(records, report);
  }
}
