import type { ThreadApi } from "./api.js";
import { isSame, type Thread } from "./shapes.js";
import type { View } from "./view.js";

/** Has an attached chat resume whenever its thread has something that it does not show, as from another tab. */
export class Watch {
  readonly #closed = new AbortController();
  readonly #api: ThreadApi;
  readonly #view: View;
  readonly #isReading: () => boolean;
  /** The thread as it was last shown in full. */
  shown: Thread | undefined;
  #isDue = false;
  #isChecking = false;

  constructor(api: ThreadApi, view: View, isReading: () => boolean) {
    this.#api = api;
    this.#view = view;
    this.#isReading = isReading;
    // Loading the chat reports the same refusal.
    this.#listen().catch(() => {});
  }

  async #listen(): Promise<void> {
    for await (const frames of this.#api.changes(this.#closed.signal)) if (frames.length > 0) this.notice();
  }

  notice(): void {
    this.#isDue = true;
    void this.check();
  }

  /** A chat that is reading a run is checked afterwards. */
  async check(): Promise<void> {
    if (!this.#isDue || this.#isChecking || this.#isReading() || this.#closed.signal.aborted) return;
    [this.#isDue, this.#isChecking] = [false, true];
    // Resuming clears the chat's error, so it is done only for news.
    const thread = this.shown && (await this.#api.thread().catch(() => {}));
    this.#isChecking = false;
    if (this.#isReading()) this.#isDue = true;
    else if (this.#view.holders > 0 && (!thread || thread.isBusy || !isSame(thread, this.shown)))
      this.#view.chat.resumeStream().catch(() => {});
    return this.check();
  }

  close(): void {
    this.#closed.abort();
  }
}
