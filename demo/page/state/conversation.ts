import { sleep } from "../../agent/sleep.js";
import type { Command, RunEvent, ThreadView } from "../../chat/api.js";
import { Refusal } from "../../chat/refusal.js";
import { messageOf } from "../format.js";
import type { Address } from "./address.js";
import { Outbox, type Outgoing } from "./outbox.js";
import { chatAt } from "./places.js";

const RETRY_MS = 500;
/** How long a message that is due is left to the tab that it was typed in, which then sees the reply stream. */
const GRACE_MS = 2000;

export interface ConversationState {
  /** The thread as it is stored. */
  readonly view?: ThreadView | undefined;
  /** The reply that is being streamed, and is not stored yet. */
  readonly draft?: { readonly messageId: string; readonly text: string } | undefined;
  readonly outgoing: readonly Outgoing[];
  /** The command whose run this tab is following. */
  readonly command?: Command | undefined;
  /** Whether a run was going on when the thread was opened. */
  readonly rejoined?: boolean;
  /** Why the thread cannot be read. It clears by itself. */
  readonly unreadable?: string | undefined;
  /** Why the last command failed. Nothing more is sent until the visitor acts. */
  readonly failure?: string | undefined;
}

export function isBusy({ command, view }: ConversationState): boolean {
  return command !== undefined || view?.state === "running";
}

/** Keeps one thread on the screen: it follows changes, recovers a crashed run, and sends messages in their turn. */
export class Conversation {
  static readonly #all = new Map<string, Conversation>();

  /** A conversation outlives its view, so its run and its queue go on while another thread is open. */
  static at(address: Address): Conversation {
    const name = `${address.place}/${address.threadId}`;
    const conversation = Conversation.#all.get(name) ?? new Conversation(address, name);
    Conversation.#all.set(name, conversation);
    return conversation;
  }

  readonly address: Address;
  readonly name: string;
  readonly #outbox: Outbox;
  /** The messages in the outbox that this tab sends without waiting for another. */
  readonly #ours: Set<string>;
  readonly #listeners = new Set<() => void>();
  #state: ConversationState;
  /** The first message to show. With none, the view follows the end of the thread. */
  #from: number | undefined;
  /** The connection to the run that this tab follows, from that run's first event on. */
  #connection: AbortController | undefined;
  #reading: Promise<void> = Promise.resolve();
  #nextRead: Promise<void> | undefined;

  private constructor(address: Address, name: string) {
    this.address = address;
    this.name = name;
    this.#outbox = new Outbox(name, () => {
      this.#set({});
      this.#advance();
    });
    this.#state = { outgoing: this.#outbox.messages };
    this.#ours = new Set(this.#state.outgoing.map(({ messageId }) => messageId));
  }

  readonly getState = (): ConversationState => this.#state;

  readonly subscribe = (listener: () => void): (() => void) => {
    const closed = new AbortController();
    this.#listeners.add(listener);
    void this.#watch(closed.signal);
    return () => {
      this.#listeners.delete(listener);
      closed.abort();
    };
  };

  send(text: string): void {
    this.#ours.add(this.#outbox.add(text).messageId);
    this.carryOn();
  }

  withdraw(messageId: string): void {
    this.#outbox.remove(messageId);
    this.carryOn();
  }

  /** Goes on with whatever a failure has held up. */
  carryOn(): void {
    this.#set({ failure: undefined });
    this.#advance();
  }

  showFrom(index: number | undefined): void {
    if (index === this.#from) return;
    this.#from = index;
    void this.#refresh();
  }

  async run(command: Command): Promise<void> {
    if (this.#state.command) return;
    this.#set({ command, failure: undefined, rejoined: false });
    // An edit that is refused must stay in view, with its text.
    if (command.type !== "rewrite") this.showFrom(undefined);
    const connection = new AbortController();
    const listener = (event: RunEvent): void => {
      if (!this.#connection) this.showFrom(undefined);
      this.#connection = connection;
      this.#hear(event);
    };
    try {
      await (await chatAt(this.address.place)).run(this.address.threadId, command, listener, connection.signal);
      await this.#refresh();
      if (command.type === "send") this.#outbox.remove(command.messageId);
    } catch (error) {
      await this.#refresh();
      await this.#explain(error, command);
    }
    this.#connection = undefined;
    this.#set({ command: undefined, draft: undefined });
    this.#advance();
  }

  async #explain(error: unknown, command: Command): Promise<void> {
    const passing = error instanceof Refusal && (error.reason === "busy" || error.reason === "unreachable");
    // The page gives these two commands by itself, and will give them again.
    if (passing && (command.type === "send" || command.type === "recover")) {
      await sleep(RETRY_MS);
      return this.#refresh();
    }
    // If a run has failed, been stopped or crashed, the thread's own state says so.
    const state = this.#state.view?.state;
    if (!this.#connection || state === "idle" || state === "empty") this.#set({ failure: messageOf(error) });
  }

  #hear(event: RunEvent): void {
    if (event.type === "step") return void this.#refresh();
    const { draft } = this.#state;
    const before = draft?.messageId === event.messageId ? draft.text : "";
    this.#set({ draft: { messageId: event.messageId, text: before + event.text } });
  }

  /** Starts whatever is due. */
  #advance(): void {
    const { view, outgoing, failure, unreadable } = this.#state;
    if (!view || failure || unreadable || view.state === "running" || view.state === "interrupted") return;
    if (view.state === "crashed") void this.run({ type: "recover" });
    else if (outgoing[0]) void this.#send(outgoing[0]);
  }

  async #send(message: Outgoing): Promise<void> {
    if (this.#ours.has(message.messageId)) return this.run({ type: "send", ...message });
    await sleep(GRACE_MS);
    this.#ours.add(message.messageId);
    await this.#refresh();
  }

  async #watch(signal: AbortSignal): Promise<void> {
    void this.#refresh();
    while (!signal.aborted) {
      try {
        await (await chatAt(this.address.place)).watch(this.address.threadId, () => void this.#refresh(), signal);
      } catch (error) {
        if (!signal.aborted) this.#set({ unreadable: messageOf(error) });
        await sleep(2 * RETRY_MS);
      }
    }
  }

  /** Reads the thread again, one read at a time. All calls during one read share the next. */
  #refresh(): Promise<void> {
    this.#nextRead ??= this.#reading.then(() => {
      this.#nextRead = undefined;
      this.#reading = this.#read();
      return this.#reading;
    });
    return this.#nextRead;
  }

  async #read(): Promise<void> {
    const connection = this.#connection;
    try {
      const view = await (await chatAt(this.address.place)).view(this.address.threadId, this.#from);
      // A run can die and leave its connection open.
      if (view.state === "crashed") connection?.abort();
      for (const { messageId } of this.#outbox.messages) {
        if (view.messages.some(({ id }) => id === messageId)) this.#outbox.remove(messageId);
      }
      const rejoined = this.#state.view ? this.#state.rejoined : view.state === "running";
      this.#set({ view, rejoined, unreadable: undefined });
      this.#advance();
    } catch (error) {
      this.#set({ unreadable: messageOf(error) });
    }
  }

  #set(change: Partial<ConversationState>): void {
    this.#state = { ...this.#state, ...change, outgoing: this.#outbox.messages };
    for (const listener of this.#listeners) listener();
  }
}
