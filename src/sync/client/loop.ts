import { backoffMs } from "../../base/backoff.js";
import type { HubOptions } from "../device/pass.js";
import { listenToHub } from "./notices.js";
import type { Outcome } from "./status.js";
import { Timer } from "../timer.js";

const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 60_000;

interface Page {
  readonly addEventListener?: (type: string, listener: () => void) => void;
  readonly removeEventListener?: (type: string, listener: () => void) => void;
  readonly document?: { readonly hidden: boolean };
}

/** `visibilitychange` bubbles to the window. `focus` is for a window that was beside another, and so never hidden. */
const WAKE_EVENTS = ["online", "visibilitychange", "focus"];

/** Decides when a started client syncs. Any tab's pass counts, so many tabs poll no more often than one. */
export class Loop {
  readonly #pollMs: number;
  readonly #pass: (signal: AbortSignal) => Promise<unknown>;
  readonly #page = globalThis as Page;
  readonly #stopped = new AbortController();
  readonly #timer = new Timer(() => this.#wake());
  #failures = 0;
  /** Whether something calls for a pass that no tab has begun since. */
  #isDue = false;
  #work: Promise<void> | undefined;
  readonly #besides = new Set<Promise<unknown>>();
  #listening: AbortController | undefined;
  /** Whether the hub tells of its changes just now, so that it need not be asked. */
  #isTold = false;

  /** `pass` waits for this client's turn, and then runs a pass if `isDue` still holds. */
  constructor(pollMs: number, pass: (signal: AbortSignal) => Promise<unknown>) {
    this.#pollMs = pollMs;
    this.#pass = pass;
    for (const event of WAKE_EVENTS) this.#page.addEventListener?.(event, this.#onPageEvent);
    this.#wake();
  }

  get isDue(): boolean {
    return this.#isDue;
  }

  passBegan(): void {
    this.#isDue = false;
    this.#timer.clear();
  }

  /** Without an outcome the pass was cut short, and its work is still to do. */
  passEnded(outcome: Outcome | undefined): void {
    if (!outcome) return this.#timer.set(0);
    // A stream that has reconnected under another sign-in tells of that user's hub.
    if (outcome.error?.code === "wrong_hub") this.#stopListening();
    if (outcome.error)
      this.#timer.set(backoffMs(this.#failures++, FIRST_RETRY_MS, Math.max(LAST_RETRY_MS, this.#pollMs)));
    else {
      this.#failures = 0;
      if (!this.#isTold || outcome.failed.length > 0 || outcome.waiting > 0) this.#timer.set(this.#pollMs);
    }
  }

  /** Call it when the hub has offered to tell of its changes. */
  listenTo(options: HubOptions): void {
    if (this.#listening) return;
    const listening = (this.#listening = new AbortController());
    const onChange = (): void => {
      if (this.#isTold) return this.storeChanged();
      this.#isTold = true;
      this.retryNow();
    };
    const onOutage = (): void => {
      if (this.#isTold && !this.#timer.isSet && !this.#stopped.signal.aborted) this.#timer.set(this.#pollMs);
      this.#isTold = false;
    };
    void listenToHub(options, { onChange, onOutage }, listening.signal).then(() => {
      if (this.#listening === listening) this.#listening = undefined;
    });
  }

  /** Runs work that `stop` ends and waits for, as it does a pass. Its failure is left for a pass to meet and report. */
  async beside(work: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
    const ended = work(this.#stopped.signal).catch(() => {});
    this.#besides.add(ended);
    await ended;
    this.#besides.delete(ended);
  }

  /** While the hub is failing, changes wait for the next retry. */
  storeChanged(): void {
    if (this.#failures === 0) this.#wake();
  }

  retryNow(): void {
    this.#failures = 0;
    this.#wake();
  }

  async stop(): Promise<void> {
    for (const event of WAKE_EVENTS) this.#page.removeEventListener?.(event, this.#onPageEvent);
    this.#stopped.abort();
    this.#stopListening();
    this.#timer.clear();
    await Promise.all([this.#work, ...this.#besides]);
  }

  #stopListening(): void {
    this.#listening?.abort();
    this.#listening = undefined;
    this.#isTold = false;
  }

  readonly #onPageEvent = (event?: { type: string }): void => {
    if (event?.type !== "online" && this.#page.document?.hidden) return;
    this.retryNow();
  };

  #wake(): void {
    this.#isDue = true;
    this.#work ??= this.#passWhileDue();
  }

  async #passWhileDue(): Promise<void> {
    const { signal } = this.#stopped;
    // A failure reaches the application through the status.
    do await this.#pass(signal).catch(() => {});
    while (this.#isDue && !signal.aborted);
    this.#work = undefined;
  }
}
