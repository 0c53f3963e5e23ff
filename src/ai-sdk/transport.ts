import { optionsOf, requireId } from "../base/arguments.js";
import { invalidArgument } from "../base/errors.js";
import type { Connection } from "../link/connection.js";
import { ThreadApi } from "./api.js";
import { isAnswered } from "./interrupts.js";
import { Session } from "./session.js";
import type { UIMessage } from "./shapes.js";
import type { AttachedChat } from "./view.js";

export interface ChatTransportOptions {
  /** The name of a graph, or the id of a stored assistant. */
  readonly assistantId: string;
}

/** What the AI SDK passes with each request. */
export interface ChatRequest {
  readonly chatId: string;
  readonly abortSignal?: AbortSignal | undefined;
  readonly headers?: Record<string, string> | Headers | undefined;
  /** Becomes the run's `context`. */
  readonly body?: object | undefined;
}

/** The streams are typed with `never`, which fits the chunks of every version of `ai`. */
export interface ChatTransport {
  /**
   * Loads the chat, rejoins its run, keeps it up to date, and makes its `stop()` cancel the run. Call the function that it
   * returns when the chat unmounts. The run then goes on.
   */
  attach(chat: AttachedChat): () => void;
  /** The AI SDK calls this. */
  sendMessages(
    request: ChatRequest & {
      readonly trigger: string;
      readonly messageId: string | undefined;
      readonly messages: readonly unknown[];
    },
  ): Promise<ReadableStream<never>>;
  /** The AI SDK calls this. */
  reconnectToStream(request: ChatRequest): Promise<ReadableStream<never> | null>;
  readonly resumeStreamIsReplay: true;
}

/** What a request shares with its repeat, as after a double click. A new message has a new id each time. */
function keyOf(messages: readonly UIMessage[], { id, role, parts }: UIMessage, isAgain: boolean): string {
  if (role !== "user") return JSON.stringify([id, parts.filter(isAnswered)]);
  return JSON.stringify([isAgain ? id : [messages.findLast((each) => each.role !== "user")?.id], parts]);
}

/**
 * A transport for `useChat` of the AI SDK, versions 6 and 7, that talks to an `agentServer`. A chat's `id` is its thread's.
 *
 * @example
 * const transport = chatTransport(connect("/api"), { assistantId: "agent" });
 * // In a component:
 * const chat = useChat({ id, transport });
 * useEffect(() => transport.attach(chat), [chat]);
 */
export function chatTransport(connection: Connection, options: ChatTransportOptions): ChatTransport {
  const assistantId = requireId(optionsOf(options, "chatTransport", { assistantId: true }).assistantId, "assistantId");
  if (typeof Object(connection).fetch !== "function" || typeof connection.apiUrl !== "string")
    throw invalidArgument("chatTransport needs a connection: server.connection, or what connect returns.");
  const sessions = new Map<string, Session>();
  const sessionOf = (id: string): Session => {
    const session = sessions.get(id) ?? new Session(new ThreadApi(connection, requireId(id, "The chat's id")));
    sessions.set(id, session);
    return session;
  };
  return {
    resumeStreamIsReplay: true,
    attach(chat) {
      if (typeof Object(chat).resumeStream !== "function")
        throw invalidArgument("attach needs what useChat returns, or a Chat.");
      return sessionOf(chat.id).attach(chat);
    },
    async sendMessages({ chatId, trigger, messageId, messages: given, abortSignal, headers, body }) {
      const messages = given as readonly UIMessage[];
      const message = messages.at(-1);
      if (message?.role !== "user" && message?.role !== "assistant")
        throw invalidArgument("The chat's last message must be a user's, or a reply with answers.");
      const isAgain = trigger === "regenerate-message" || messageId === message.id;
      const api = new ThreadApi(connection, chatId, headers);
      const request = { api, fields: { assistant_id: assistantId, context: body }, message, isAgain };
      return sessionOf(chatId).send(keyOf(messages, message, isAgain), request, abortSignal) as ReadableStream<never>;
    },
    async reconnectToStream({ chatId, abortSignal, headers }) {
      const stream = await sessionOf(chatId).resume(new ThreadApi(connection, chatId, headers), abortSignal);
      return stream as ReadableStream<never> | null;
    },
  };
}
