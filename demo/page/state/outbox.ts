import { newThreadId } from "langgraph-checkpoint-edge";
import { inBrowser } from "./stored.js";

export interface Outgoing {
  readonly messageId: string;
  readonly text: string;
}

/** The messages that the visitor has sent and that are in no checkpoint yet. They outlive a reload. */
export class Outbox {
  messages: readonly Outgoing[];
  /** Each message has a key of its own, so that two tabs never write over each other. */
  readonly #prefix: string;

  constructor(name: string) {
    this.#prefix = `outbox/${name}/`;
    const keys = inBrowser.keys().filter((key) => key.startsWith(this.#prefix));
    this.messages = keys.sort().flatMap((key) => inBrowser.get<Outgoing>(key) ?? []);
  }

  add(text: string): void {
    // These ids sort by time.
    const message = { messageId: newThreadId(), text };
    inBrowser.set(this.#prefix + message.messageId, message);
    this.messages = [...this.messages, message];
  }

  remove(messageId: string): void {
    inBrowser.set(this.#prefix + messageId, undefined);
    this.messages = this.messages.filter((message) => message.messageId !== messageId);
  }
}
