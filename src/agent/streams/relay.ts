import { IterableReadableStream } from "@langchain/core/utils/stream";

/** A stream that is fed as fast as a run goes, so that a slow reader never holds the thread. */
export class Relay<T> {
  readonly stream: IterableReadableStream<T>;
  #controller: ReadableStreamDefaultController<T> | undefined;
  #failure: { readonly error: unknown } | undefined;

  constructor(onCancel: (reason: unknown) => Promise<void>) {
    this.stream = new IterableReadableStream<T>({
      start: (controller: ReadableStreamDefaultController<T>) => {
        this.#controller = controller;
      },
      pull: () => this.#failIfRead(),
      cancel: (reason: unknown) => {
        this.#controller = undefined;
        return onCancel(reason);
      },
    });
  }

  push(chunk: T): void {
    this.#controller?.enqueue(chunk);
  }

  close(): void {
    this.#controller?.close();
  }

  fail(error: unknown): void {
    this.#failure = { error };
    this.#failIfRead();
  }

  /** An error would throw away the chunks before it, so it waits until they are read. */
  #failIfRead(): void {
    if (this.#failure && (this.#controller?.desiredSize ?? 0) > 0) this.#controller?.error(this.#failure.error);
  }
}
