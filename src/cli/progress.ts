import { formatCount } from "../inspector/format.js";

/** Work that ends sooner shows no bar. */
const DELAY_MS = 300;
const REDRAW_MS = 100;
const CELLS = 24;

/** A bar on one line of a terminal. Anywhere else it writes nothing. */
export class Progress {
  readonly #stream: NodeJS.WriteStream;
  #nextDrawAt = performance.now() + DELAY_MS;
  #isShown = false;

  constructor(stream: NodeJS.WriteStream) {
    this.#stream = stream;
  }

  /** Without a total, it shows the count. */
  show(label: string, done: number, total?: number): void {
    if (!this.#stream.isTTY || performance.now() < this.#nextDrawAt) return;
    this.#nextDrawAt = performance.now() + REDRAW_MS;
    const share = Math.min(1, done / (total || Infinity));
    const bar = `[${"#".repeat(Math.floor(share * CELLS)).padEnd(CELLS, "-")}] ${Math.floor(share * 100)}%`;
    this.clear();
    this.#stream.write(`${label} ${total ? bar : formatCount(done)}`.slice(0, (this.#stream.columns || 80) - 1));
    this.#isShown = true;
  }

  /** The `onProgress` for one of several threads. Of a single one, only the records so far are known. */
  ofEach(label: string, index: number, count: number): (progress: { done: number }) => void {
    return ({ done }) => (count > 1 ? this.show(label, index, count) : this.show(label, done));
  }

  clear(): void {
    if (!this.#isShown) return;
    this.#stream.cursorTo(0);
    this.#stream.clearLine(0);
    this.#isShown = false;
  }
}
