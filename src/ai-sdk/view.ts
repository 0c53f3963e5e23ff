import { askedIn, isAnswered } from "./interrupts.js";
import type { Part, UIMessage } from "./shapes.js";

/** What `useChat` returns, or a `Chat` of the AI SDK. */
export interface AttachedChat {
  readonly id: string;
  readonly messages: readonly unknown[];
  readonly resumeStream: () => Promise<void>;
  readonly setMessages?: (update: never) => void;
}

type Update = (shown: readonly UIMessage[]) => UIMessage[];

/** The messages of an attached chat. */
export class View {
  readonly chat: AttachedChat;
  /** How many effects have attached it. */
  holders = 0;
  /** The id of the user's last message. It stays in view if the server never got it, so that a retry sends it. */
  sentId: string | undefined;

  constructor(chat: AttachedChat) {
    this.chat = chat;
  }

  #set(update: Update): void {
    const chat = this.chat as unknown as { messages: UIMessage[]; setMessages?: (update: Update) => void };
    if (this.holders === 0) return;
    if (chat.setMessages) chat.setMessages(update);
    else chat.messages = update(chat.messages);
  }

  /** Leaves the reply to its stream. */
  showHistory(history: readonly UIMessage[], replyId: string): void {
    this.#set((shown) => [...history, ...shown.filter(({ id }) => id === replyId)]);
  }

  /** Keeps the answers that a person has given and not yet sent. `sent` has those that the server has had. */
  show(history: readonly UIMessage[], reply: UIMessage, sent: readonly Part[] = []): void {
    this.#set((shown) => {
      const last = shown.at(-1);
      const unsent = last?.parts.filter(
        (part) => isAnswered(part) && !sent.some((other) => isAnswered(other) && askedIn(other) === askedIn(part)),
      );
      const parts = reply.parts.map((part) => unsent?.find((own) => askedIn(own) === askedIn(part)) ?? part);
      const isLost = last && last.id === this.sentId && !history.some(({ id }) => id === last.id);
      return [...history, ...(parts.length > 0 ? [{ ...reply, parts }] : []), ...(isLost ? [last] : [])];
    });
  }
}
