import { sleep } from "../../agent/sleep.js";
import type { Command, RunEvent, ThreadView } from "../../chat/api.js";
import { Refusal } from "../../chat/refusal.js";
import { messageOf } from "../format.js";
import { type Address, isBeingMoved, nameOf } from "./address.js";
import { type Outgoing, outbox } from "./outbox.js";
import { chatAt } from "./places.js";

const RETRY_MS = 500;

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
  /** Whether the thread was deleted while it was open. */
  readonly deleted?: boolean;
  /** While the thread is being moved, nothing is sent to it. */
  readonly moving?: boolean;
  /** Why the thread cannot be read. It clears by itself. */
  readonly unreadable?: string | undefined;
  /** Why the last command failed. Nothing more is sent until the visitor acts. */
  readonly failure?: string | undefined;
}

export function isBusy({ command, view, moving }: ConversationState): boolean {
  return command !== undefined || view?.state === "running" || moving === true;
}

/** Keeps one thread on the screen: it follows changes and replies, recovers a crashed run, and sends messages. */
export class Conversation {
  static readonly #all = new Map<string, Conversation>();

  /** A conversation outlives its view, so its run and its messages go on while another thread is open. */
  static at(address: Address): Conversation {
    const conversation = Conversation.#all.get(nameOf(address)) ?? new Conversation(address);
    Conversation.#all.set(conversation.name, conversation);
    return conversation;
  }

  /** Sends what is in the outbox, now and later, also to threads that nobody opens. */
  static deliverAll(): void {
    const deliver = (): void => {
      for (const address of outbox.addresses()) Conversation.at(address);
      for (const conversation of Conversation.#all.values()) void conversation.#deliver();
    };
    outbox.subscribe(deliver);
    deliver();
  }

  readonly address: Address;
  readonly name: string;
  readonly #listeners = new Set<() => void>();
  #state: ConversationState;
  /** The first message to show. With none, the view follows the end of the thread. */
  #from: number | undefined;
  /** A message that was just typed, and stops the live run. Any other waits for its turn. */
  #urgent: string | undefined;
  /** The connection to this tab's own run, from that run's first event on. */
  #connection: AbortController | undefined;
  /** The connection to a run that another tab started, or this one before a reload. */
  #joined: AbortController | undefined;
  #isDelivering = false;
  #reading: Promise<void> = Promise.resolve();
  #nextRead: Promise<void> | undefined;

  private constructor(address: Address) {
    this.address = address;
    this.name = nameOf(address);
    this.#state = { outgoing: outbox.of(address) };
  }

  readonly getState = (): ConversationState => this.#state;

  readonly subscribe = (listener: () => void): (() => void) => {
    const closed = new AbortController();
    this.#listeners.add(listener);
    void this.#watch(closed.signal);
    return () => {
      this.#listeners.delete(listener);
      closed.abort();
      this.#joined?.abort();
    };
  };

  send(text: string): void {
    const { outgoing, command } = this.#state;
    const isNext = outgoing.every(({ messageId }) => command?.type === "send" && command.messageId === messageId);
    const { messageId } = outbox.add(this.address, text);
    if (isNext) this.#urgent = messageId;
    this.carryOn();
  }

  withdraw(messageId: string): void {
    outbox.remove(this.address, messageId);
    this.carryOn();
  }

  /** Goes on with whatever a failure has held up. */
  carryOn(): void {
    this.#set({ failure: undefined });
    this.#advance();
  }

  setMoving(moving: boolean): void {
    this.#set({ moving });
    this.#advance();
  }

  showFrom(index: number | undefined): void {
    if (index === this.#from) return;
    this.#from = index;
    void this.#refresh();
  }

  /** The model's words so far are kept as its reply. The slow task has none, and stays where it is, to be resumed. */
  async stop(): Promise<void> {
    await (await chatAt(this.address.place)).stop(this.address.threadId, !this.#state.view?.task);
  }

  async run(command: Command): Promise<void> {
    if (this.#state.command) return;
    this.#joined?.abort();
    this.#set({ command, failure: undefined, rejoined: false });
    // An edit that is refused must stay in view, with its text.
    if (command.type !== "rewrite") this.showFrom(undefined);
    const connection = new AbortController();
    const hear = this.#hearer();
    const listener = (event: RunEvent): void => {
      if (!this.#connection) this.showFrom(undefined);
      this.#connection = connection;
      hear(event);
    };
    let hasEnded = false;
    try {
      if (await isBeingMoved(this.address)) throw new Refusal("busy", "Another tab is moving this thread.");
      await (await chatAt(this.address.place)).run(this.address.threadId, command, listener, connection.signal);
      hasEnded = true;
      await this.#refresh();
    } catch (error) {
      await this.#refresh();
      if (!connection.signal.aborted) await this.#explain(error, command);
    }
    // A run's first event says that its input is stored.
    if (command.type === "send" && (hasEnded || this.#connection)) outbox.remove(this.address, command.messageId);
    this.#connection = undefined;
    this.#set({ command: undefined });
    this.#advance();
  }

  async #explain(error: unknown, command: Command): Promise<void> {
    if (error instanceof Refusal && error.reason === "stopped") return;
    const transient = error instanceof Refusal && (error.reason === "busy" || error.reason === "unreachable");
    // The page gives these two commands by itself, and will give them again.
    if (transient && (command.type === "send" || command.type === "recover")) {
      await sleep(RETRY_MS);
      return this.#refresh();
    }
    // If a run has failed, been stopped or crashed, the thread's own state says so.
    const state = this.#state.view?.state;
    const isUntold = state === "idle" || state === "empty" || (state === "crashed" && command.type === "recover");
    const isTold = this.#connection && (transient || !isUntold);
    if (!isTold) this.#set({ failure: messageOf(error) });
  }

  /** A listener for one connection. Each gets its run from the start, and so collects the words anew. */
  #hearer(): (event: RunEvent) => void {
    let draft: ConversationState["draft"];
    return (event) => {
      if (event.type === "step" || event.messageId !== draft?.messageId) void this.#refresh();
      if (event.type === "token") {
        const before = draft?.messageId === event.messageId ? draft.text : "";
        draft = { messageId: event.messageId, text: before + event.text };
      } else if (event.restart) draft = undefined;
      else return;
      const shown = this.#state.draft;
      if (!draft || shown?.messageId !== draft.messageId || draft.text.length > shown.text.length) this.#set({ draft });
    };
  }

  async #join(): Promise<void> {
    if (this.#joined || this.#state.command || this.#listeners.size === 0) return;
    this.#joined = new AbortController();
    const { signal } = this.#joined;
    // The thread's own state tells of a failed run, and of a server that is out of reach.
    await (await chatAt(this.address.place))
      .join(this.address.threadId, this.#hearer(), signal)
      .catch(() => sleep(signal.aborted ? 0 : RETRY_MS));
    this.#joined = undefined;
    await this.#refresh();
  }

  /** Starts whatever is due. */
  #advance(): void {
    const { view, outgoing, command, failure, unreadable, moving } = this.#state;
    if (!view || unreadable || moving) return;
    const urgent = outgoing.find(({ messageId }) => messageId === this.#urgent);
    if (command) {
      if (urgent) this.#connection?.abort();
    } else if (urgent && urgent === outgoing[0] && !failure) {
      // If this attempt is lost, the message may have arrived, and the next must not stop its own run.
      this.#urgent = undefined;
      void this.run({ type: "send", ...urgent, overrides: "any" });
    } else if (view.state === "running") void this.#join();
    else if (failure) return;
    else if (view.state === "crashed") void this.run({ type: "recover" });
    else if (outgoing[0] && outbox.isDue(outgoing[0]))
      void this.run({ type: "send", ...outgoing[0], overrides: "unfinished" });
  }

  /** Looks at the thread again and again for as long as messages wait for it. */
  async #deliver(): Promise<void> {
    this.#set({});
    if (this.#isDelivering) return;
    this.#isDelivering = true;
    while (this.#state.outgoing.length > 0) {
      if (!this.#state.command && !this.#state.failure) await this.#refresh();
      await sleep(2 * RETRY_MS);
    }
    this.#isDelivering = false;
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
    const connections = [this.#state.view?.state === "crashed" ? undefined : this.#connection, this.#joined];
    try {
      const view = await (await chatAt(this.address.place)).view(this.address.threadId, this.#from);
      // A run can die and leave its connection open. A recovery that has yet to begin must be left alone.
      if (view.state === "crashed") for (const connection of connections) connection?.abort();
      const { view: before, rejoined, deleted, outgoing } = this.#state;
      this.#set({
        view,
        rejoined: before ? rejoined : view.state === "running",
        deleted: view.state === "empty" && (deleted || Boolean(before?.checkpointId)),
        unreadable: undefined,
      });
      for (const { messageId } of outgoing) {
        if (view.messages.some(({ id }) => id === messageId)) outbox.remove(this.address, messageId);
      }
      this.#advance();
    } catch (error) {
      this.#set({ unreadable: messageOf(error) });
    }
  }

  #set(change: Partial<ConversationState>): void {
    const state = { ...this.#state, ...change, outgoing: outbox.of(this.address) };
    // Words stay on the screen until their run is over, and the view has whatever was saved of them.
    const isLive = state.command || this.#joined || state.view?.state === "running";
    this.#state = isLive ? state : { ...state, draft: undefined };
    for (const listener of this.#listeners) listener();
  }
}

/** The words that are on the screen and in no stored message. */
export function unstoredDraft({ draft, view }: ConversationState): string | undefined {
  return draft?.text && !view?.messages.some(({ id }) => id === draft.messageId) ? draft.text : undefined;
}
