const FASTEST_MS = 500;
const SLOWEST_MS = { free: 1000, metered: 30_000 };
/** The quiet time over the gap between looks. A change then shows late by at most 5% of the time that nothing happened. */
const QUIET_PER_GAP = 20;
const ACTIVITY = ["pointerdown", "pointermove", "keydown", "visibilitychange"];

/**
 * Says when to look for changes. Polling is the one way that works for every store and across a network. It slows down
 * while nothing happens, and rests while the inspector is out of sight.
 */
export class Pulse {
  readonly listeners: Set<() => void> = new Set();
  readonly #timer: ReturnType<typeof setInterval>;
  readonly #stopped = new AbortController();
  readonly #observer = new IntersectionObserver((entries) => (this.#isInSight = entries.at(-1)?.isIntersecting));
  #isInSight: boolean | undefined;
  #activeAt = performance.now();
  #beatAt = performance.now();

  constructor(host: Element, isMetered: boolean) {
    const document = host.ownerDocument;
    this.#observer.observe(host);
    const options = { capture: true, passive: true, signal: this.#stopped.signal };
    for (const type of ACTIVITY) document.addEventListener(type, () => this.noteActivity(), options);
    this.#timer = setInterval(() => {
      const time = performance.now();
      const gapMs = Math.min((time - this.#activeAt) / QUIET_PER_GAP, SLOWEST_MS[isMetered ? "metered" : "free"]);
      if (time - this.#beatAt < gapMs || document.hidden || !this.#isInSight) return;
      this.#beatAt = time;
      for (const listener of this.listeners) listener();
    }, FASTEST_MS);
  }

  /** Something has happened, so more may follow. */
  noteActivity(): void {
    this.#activeAt = performance.now();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#observer.disconnect();
    this.#stopped.abort();
  }
}
