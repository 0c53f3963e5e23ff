/** One timeout, which can be moved or cancelled. */
export class Timer {
  readonly #onDue: () => void;
  #handle: ReturnType<typeof setTimeout> | undefined;

  constructor(onDue: () => void) {
    this.#onDue = onDue;
  }

  get isSet(): boolean {
    return this.#handle !== undefined;
  }

  set(delayMs: number): void {
    this.clear();
    this.#handle = setTimeout(() => {
      this.#handle = undefined;
      this.#onDue();
    }, delayMs);
  }

  clear(): void {
    if (this.#handle !== undefined) clearTimeout(this.#handle);
    this.#handle = undefined;
  }
}
