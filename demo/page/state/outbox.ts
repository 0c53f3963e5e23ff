import { newThreadId } from "langgraph-checkpoint-edge";
import { inBrowser } from "./stored.js";

export interface Outgoing {
  readonly messageId: string;
  readonly text: string;
}

/** The messages that the visitor has sent and that are in no checkpoint yet. All tabs share them, and a reload keeps them. */
export class Outbox {
  /** Oldest first. */
  messages: readonly Outgoing[] = [];
  /** Each message has a key of its own, so that two tabs never write over each other. */
  readonly #prefix: string;
  /** Those that the browser's storage refused. */
  #unsaved: Outgoing[] = [];

  /** `onChange` hears of what other tabs add and remove. */
  constructor(name: string, onChange: () => void) {
    this.#prefix = `outbox/${name}/`;
    this.#load();
    addEventListener("storage", ({ key }) => {
      if (!key?.startsWith(this.#prefix)) return;
      this.#load();
      onChange();
    });
  }

  add(text: string): Outgoing {
    // These ids sort by time.
    const message = { messageId: newThreadId(), text };
    const key = this.#prefix + message.messageId;
    inBrowser.set(key, message);
    if (!inBrowser.get(key)) this.#unsaved.push(message);
    this.#load();
    return message;
  }

  remove(messageId: string): void {
    inBrowser.set(this.#prefix + messageId, undefined);
    this.#unsaved = this.#unsaved.filter((message) => message.messageId !== messageId);
    this.#load();
  }

  #load(): void {
    const keys = inBrowser.keys().filter((key) => key.startsWith(this.#prefix));
    const saved = keys.flatMap((key) => inBrowser.get<Outgoing>(key) ?? []);
    this.messages = [...saved, ...this.#unsaved].sort((a, b) => (a.messageId < b.messageId ? -1 : 1));
  }
}
