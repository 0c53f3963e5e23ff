import type { Backend } from "../../backend/backend.js";
import { uniqueId } from "../../base/clock.js";
import { throwIfAborted } from "../../base/errors.js";
import type { SyncConflict, SyncProgress } from "../device/pass.js";
import type { Outcome } from "./status.js";
import { Timer } from "../timer.js";

/** Names the lock, and starts each message. Locks and notices are otherwise named by threads' ids. */
const NAME = "\ufffesync 1 ";
/** A tab in a pass reports this often. After `SILENCE_MS` without a report, it is taken to be closed or frozen. */
const HEARTBEAT_MS = 2000;
const SILENCE_MS = 10_000;

export type Report =
  | { readonly type: "began" }
  /** `progress` is left out while a background pass has found nothing to do. */
  | { readonly type: "running"; readonly progress?: SyncProgress | undefined }
  | { readonly type: "conflict"; readonly conflict: SyncConflict }
  /** A pass that was stopped, or whose tab fell silent, has no outcome. */
  | { readonly type: "ended"; readonly outcome?: Outcome | undefined }
  /** A tab has begun to listen, and the others reply with the last outcome that they know. */
  | { readonly type: "joined" }
  | { readonly type: "known"; readonly outcome: Outcome };

/** Whether a notice is a tab's report, and not about a thread. */
export function isReport(notice: string): boolean {
  return notice.startsWith(NAME);
}

/**
 * Lets the clients of one store take turns, and tell each other what happens. There is no leader: any of them may run
 * the next pass, so a hidden tab with throttled timers delays no other.
 */
export class Tabs {
  readonly #backend: Backend;
  readonly #hear: (report: Report) => void;
  readonly #silence = new Timer(() => this.#hear({ type: "ended" }));
  readonly #heartbeat = new Timer(() => this.report(this.#running));
  #running: Report = { type: "running" };
  #prefix: string | undefined;

  /** `hear` gets this client's own reports, and those of the others while it listens. */
  constructor(backend: Backend, hear: (report: Report) => void) {
    this.#backend = backend;
    this.#hear = hear;
  }

  report(report: Report): void {
    if (report.type === "running") {
      this.#running = report;
      this.#silence.clear();
      this.#heartbeat.set(HEARTBEAT_MS);
    }
    if (report.type === "ended") this.#heartbeat.clear();
    this.#hear(report);
    this.#send(report);
  }

  /** Returns the function that stops listening. */
  listen(lastOutcome: () => Outcome | undefined): () => void {
    const unlisten = this.#onReport((report) => {
      const outcome = report.type === "joined" && lastOutcome();
      if (outcome) this.#send({ type: "known", outcome });
      if (report.type === "joined" && this.#heartbeat.isSet) this.#send(this.#running);
      if (report.type === "running") this.#silence.set(SILENCE_MS);
      if (report.type === "ended") this.#silence.clear();
      this.#hear(report);
    });
    this.#send({ type: "joined" });
    return () => {
      unlisten();
      // The end of another tab's pass would not be heard.
      if (this.#silence.isSet) this.#hear({ type: "ended" });
      this.#silence.clear();
    };
  }

  /** Waits for this client's turn, and resolves to the function that ends it. Overlapping passes would do no harm. */
  async takeTurn(signal: AbortSignal): Promise<() => void> {
    const { locks } = this.#backend;
    if (!locks) return () => {};
    const giveUp = new AbortController();
    const abort = (): void => giveUp.abort();
    const patience = new Timer(abort);
    const renew = (): void => locks.steal && patience.set(SILENCE_MS);
    const unlisten = this.#onReport(renew);
    signal.addEventListener("abort", abort);
    renew();
    try {
      throwIfAborted(signal);
      return (await locks.acquire(NAME, { wait: true, signal: giveUp.signal })) as () => void;
    } catch {
      throwIfAborted(signal);
      // The holder is frozen, or the page may not use locks, as in a sandboxed frame.
      return (await locks.steal?.(NAME, {}).catch(() => {})) ?? (() => {});
    } finally {
      patience.clear();
      unlisten();
      signal.removeEventListener("abort", abort);
    }
  }

  #send(report: Report): void {
    // Made late, since a Worker may not draw random numbers while its module loads.
    this.#prefix ??= `${NAME}${uniqueId()} `;
    this.#backend.notices?.send(this.#prefix + JSON.stringify(report));
  }

  /** Notices also reach their sender, which has heard its own reports already. */
  #onReport(listener: (report: Report) => void): () => void {
    const unlisten = this.#backend.notices?.listen((notice) => {
      if (!isReport(notice) || (this.#prefix && notice.startsWith(this.#prefix))) return;
      listener(JSON.parse(notice.slice(notice.indexOf("{"))) as Report);
    });
    return () => unlisten?.();
  }
}
