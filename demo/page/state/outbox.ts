import { newThreadId } from "langgraph-checkpoint-edge";
import { type Address, addressOf, nameOf } from "./address.js";
import { inBrowser } from "./stored.js";

const PREFIX = "outbox/";

export interface Outgoing {
  readonly messageId: string;
  readonly text: string;
}

/** The messages that the visitor has sent and that are in no checkpoint yet. All tabs share them, and a reload keeps them. */
class Outbox {
  /** Each message has a key of its own, so that two tabs never write over each other. */
  readonly #messages = new Map<string, Outgoing>();
  readonly #listeners = new Set<() => void>();
  #revision = 0;

  constructor() {
    for (const key of inBrowser.keys()) if (key.startsWith(PREFIX)) this.#note(key, inBrowser.get(key));
    addEventListener("storage", ({ key }) => {
      if (key?.startsWith(PREFIX)) this.#note(key, inBrowser.get(key));
    });
  }

  readonly getRevision = (): number => this.#revision;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  /** The threads for which messages wait. */
  addresses(): Address[] {
    const names = new Set([...this.#messages.keys()].map((key) => key.slice(PREFIX.length, key.lastIndexOf("/"))));
    return [...names].flatMap((name) => addressOf(name) ?? []);
  }

  /** Oldest first. */
  of(address: Address): Outgoing[] {
    const keys = [...this.#messages.keys()].filter((key) => key.startsWith(this.#keyOf(address, "")));
    return keys.sort().flatMap((key) => this.#messages.get(key) ?? []);
  }

  /** These ids sort by time. */
  add(address: Address, text: string, messageId = newThreadId()): Outgoing {
    const message = { messageId, text };
    this.#store(this.#keyOf(address, messageId), message);
    return message;
  }

  remove(address: Address, messageId: string): void {
    this.#store(this.#keyOf(address, messageId), undefined);
  }

  #keyOf(address: Address, messageId: string): string {
    return `${PREFIX}${nameOf(address)}/${messageId}`;
  }

  #store(key: string, message: Outgoing | undefined): void {
    inBrowser.set(key, message);
    this.#note(key, message);
  }

  #note(key: string, message: Outgoing | undefined): void {
    if (message) this.#messages.set(key, message);
    else this.#messages.delete(key);
    this.#revision++;
    for (const listener of this.#listeners) listener();
  }
}

export const outbox = new Outbox();
