import { AIMessage, ToolMessage } from "@langchain/core/messages";
import {
  CheckpointError,
  type CheckpointErrorCode,
  describeError,
  invalidArgument,
  messageOf,
} from "../../base/errors.js";
import { copiesOf, errorFrom, isOwnErrorName } from "../../engine/index.js";
import type { ValueCodec } from "../../langgraph/values.js";
import { TOOL_ERROR_ENDING } from "../../pregel/index.js";
import { HttpError, isClientsFault } from "../http/errors.js";
import { encodeJson, messageFields } from "../http/json.js";
import { ItemTexts, Shortener } from "../http/shortener.js";
import type { Settings } from "../options.js";
import type { PrivateFields } from "./private-fields.js";

/** The reply that LangChain's `modelRetryMiddleware` makes of a provider's error. */
const MODEL_FAILURE = /^Model call failed after \d+ attempts? with (\w*): (.*)$/s;
/** LangGraph's own errors about a run as a whole, whose texts quote nothing of the application's. */
const RUN_ERRORS: readonly unknown[] = ["EmptyInputError", "GraphRecursionError"];

export interface ShownError {
  readonly name: string;
  readonly message: string;
}

/** Writes the JSON of one response. Each text may refer to the earlier ones, so all must be sent, in order. */
export interface Sender {
  readonly json: (value: unknown) => string | Promise<string>;
  /** The names of what the client then has. */
  readonly known: () => string | undefined;
}

/** What one kind of client is shown. One in the server's own program sees the text of errors, and a remote one does not. */
export class Audience {
  readonly fields: PrivateFields;
  #known: string | undefined;
  #texts = new ItemTexts();
  readonly isRemote: boolean;
  readonly #settings: Settings;
  readonly #values: ValueCodec;

  constructor(kind: "local" | "remote", settings: Settings, fields: PrivateFields, values: ValueCodec) {
    this.fields = fields;
    this.isRemote = kind === "remote";
    this.#settings = settings;
    this.#values = values;
  }

  /** The error of a run, a task or a tool, in any form that LangGraph or the store gives it. */
  error(failure: unknown, fallback: string = "A node failed."): ShownError {
    const { name = "Error", message, code } = Object(failure) as Partial<ShownError> & { code?: CheckpointErrorCode };
    const error = typeof message === "string" ? { name, message } : describeError(failure);
    // Another library's error may have a code too, but a run's record keeps only this package's.
    const isCoded = failure instanceof CheckpointError || !(failure instanceof Error);
    const isOwn = (isCoded && isClientsFault(code)) || isOwnErrorName(name) || RUN_ERRORS.includes(name);
    if (!this.isRemote || isOwn) return error;
    // This package's errors that no client can cause are all about the store.
    const isOfStore = name === "CheckpointError" && code !== undefined;
    return { name: error.name, message: this.#textOf(error) ?? (isOfStore ? "The store failed." : fallback) };
  }

  /** The text of an AI message. */
  reply<T>(text: T): T | string {
    const [, name, message] = (this.isRemote && typeof text === "string" && MODEL_FAILURE.exec(text)) || [];
    return message === undefined ? text : (this.#textOf({ name: name || "Error", message }) ?? "The model failed.");
  }

  json(value: unknown, shortener?: Shortener): string | Promise<string> {
    return encodeJson(value, (object) => {
      if (!Array.isArray(object))
        return this.#withoutToolError(object) ?? this.#withoutModelError(object) ?? this.#values.encodeCustom(object);
      const items = shortener && copiesOf(object);
      return items && shortener.standIn(items, this.#texts, (item) => this.json(this.#values.revive(item)));
    });
  }

  /** The same audience, for a client that can fill in what a response leaves out. `known` names what it has. */
  knowing(known: string): Audience {
    const audience = new Audience(this.isRemote ? "remote" : "local", this.#settings, this.fields, this.#values);
    audience.#known = known;
    audience.#texts = this.#texts;
    return audience;
  }

  sender(): Sender {
    const shortener = this.#known === undefined ? undefined : new Shortener(this.#known);
    return {
      json: (value) => {
        const text = this.json(value, shortener);
        return !shortener ? text : typeof text === "string" ? shortener.shorten(text) : text.then(shortener.shorten);
      },
      known: () => shortener?.header,
    };
  }

  async response(value: unknown, headers: Record<string, string> = {}): Promise<Response> {
    const text = await this.sender().json(value);
    return new Response(text, { headers: { "Content-Type": "application/json", ...headers } });
  }

  #textOf(error: ShownError): string | undefined {
    const { errorMessage, onError } = this.#settings;
    try {
      const text: unknown = errorMessage?.(errorFrom(error));
      if (text instanceof Promise) throw invalidArgument("errorMessage must return its text, and not a promise.");
      return typeof text === "string" ? text : undefined;
    } catch (cause) {
      onError(cause);
      return undefined;
    }
  }

  #withoutModelError(value: object): object | undefined {
    if (!AIMessage.isInstance(value)) return undefined;
    const content = this.reply(value.content);
    return content === value.content ? undefined : { ...messageFields(value), content };
  }

  /** Rethrows the failure of an update, which runs the application's reducers and conditional edges. */
  readonly refuseUpdate = (error: unknown): never => {
    if (error instanceof CheckpointError || error instanceof HttpError) throw error;
    const isLangGraphs = "lc_error_code" in Object(error) || (error as Error)?.name === "InvalidUpdateError";
    if (!isLangGraphs) this.#settings.onError(error);
    const text = isLangGraphs ? messageOf(error) : this.error(error, "A reducer or an edge failed.").message;
    throw invalidArgument(`The graph refused the update. ${text}`);
  };

  /** LangChain hands the model what a tool has thrown as that tool's result, at times with its stack. */
  #withoutToolError(value: object): object | undefined {
    if (!this.isRemote || !ToolMessage.isInstance(value)) return undefined;
    const { content } = value;
    if (typeof content !== "string" || !content.endsWith(TOOL_ERROR_ENDING)) return undefined;
    const [, name = "Error", message] = /^(?:(\w+): )?(.*)$/s.exec(content.slice(0, -TOOL_ERROR_ENDING.length)) ?? [];
    const shown = this.#textOf({ name, message: message ?? "" }) ?? "The tool failed.";
    return { ...messageFields(value), content: shown };
  }
}
