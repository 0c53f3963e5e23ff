import { brokenOff, type Run } from "./api.js";
import { ReplyChunks } from "./chunks.js";
import { Draft } from "./draft.js";
import { historyOf, lastReplyOf } from "./messages.js";
import type { Chunk, Thread, UIMessage } from "./shapes.js";
import type { View } from "./view.js";

/** One stream to the AI SDK. Chunks can only add to the reply, so an attached chat is given any other change directly. */
export class Reading {
  readonly stream: ReadableStream<Chunk>;
  readonly #writer: WritableStreamDefaultWriter<Chunk>;
  readonly #left = new AbortController();
  readonly #chunks: ReplyChunks;
  readonly #view: View | undefined;
  readonly #continued: UIMessage | undefined;

  /** `continued` is the reply whose answers the request sends. */
  constructor(view: View | undefined, continued?: UIMessage) {
    const { readable, writable } = new TransformStream<Chunk, Chunk>();
    this.stream = readable;
    this.#writer = writable.getWriter();
    this.#chunks = new ReplyChunks(continued);
    this.#view = view;
    this.#continued = continued;
  }

  get signal(): AbortSignal {
    return this.#left.signal;
  }

  get isAnswer(): boolean {
    return this.#continued !== undefined;
  }

  /** Stops reading the run, which goes on. */
  leave(): void {
    this.#left.abort();
  }

  /** Ends the stream as `outcome` does. */
  endWith(outcome: Promise<void>): void {
    outcome
      .then(
        () => this.#writer.close(),
        (error: unknown) => this.#writer.abort(error),
      )
      .catch(() => {});
  }

  async #write(chunk: Chunk): Promise<void> {
    this.signal.throwIfAborted();
    await this.#writer.write(chunk);
  }

  /** The AI SDK takes a chunk only when it has applied the one before, and this one changes nothing. */
  async #untilApplied(): Promise<void> {
    await this.#write({ type: "message-metadata" });
    this.signal.throwIfAborted();
  }

  async #writeReply(reply: UIMessage): Promise<void> {
    if (this.#view && this.#chunks.hasDiverged) return;
    for (const chunk of this.#chunks.to(reply)) {
      if (this.#view && this.#chunks.hasDiverged) return;
      await this.#write(chunk);
    }
  }

  /** Shows a run up to its end, and resolves to the text of its error, if any. */
  async follow(run: Run): Promise<string | undefined> {
    const draft = new Draft();
    let history: { readonly of: unknown; readonly messages: UIMessage[] } | undefined;
    let error: string | undefined;
    for await (const frames of run.frames(this.signal)) {
      this.signal.throwIfAborted();
      for (const frame of frames) {
        const { event, data } = frame;
        draft.add(frame);
        if (event === "error") error = String(Object(data).message);
        if (event.split("|")[0] === "custom") await this.#write({ type: "data-custom", data, transient: true });
      }
      if (draft.saved) {
        const reply = lastReplyOf(draft.messages, []);
        const isFirst = !history;
        if (history?.of !== draft.saved) history = { of: draft.saved, messages: historyOf(draft.saved) };
        if (isFirst) this.#view?.showHistory(history.messages, reply.id);
        await this.#writeReply(reply);
        if (this.#chunks.hasDiverged) await this.#show(history.messages, reply);
      }
      if (frames.some(({ event }) => event === "end")) return error;
    }
    throw error === undefined ? brokenOff() : new Error(error);
  }

  async #show(history: readonly UIMessage[], reply: UIMessage): Promise<void> {
    await this.#untilApplied();
    this.#view?.show(history, reply, this.#continued?.parts);
  }

  /** Shows the thread as a load would. */
  async finish({ messages, interrupts }: Thread, hasRun: boolean): Promise<void> {
    const reply = lastReplyOf(messages, interrupts);
    if (hasRun || !this.#view) await this.#writeReply(reply);
    await this.#write({ type: "finish", finishReason: interrupts.length > 0 ? "tool-calls" : "stop" });
    await this.#show(historyOf(messages), reply);
  }
}
