import { ToolMessage } from "@langchain/core/messages";
import { CheckpointError, type CheckpointErrorCode, describeError } from "../../base/errors.js";
import { errorFrom, isOwnErrorName } from "../../engine/index.js";
import type { ValueCodec } from "../../langgraph/values.js";
import { TOOL_ERROR_ENDING } from "../../pregel/index.js";
import { isClientsFault } from "../http/errors.js";
import { encodeJson } from "../http/json.js";
import type { Settings } from "../options.js";
import type { PrivateFields } from "./private-fields.js";

export interface ShownError {
  readonly name: string;
  readonly message: string;
}

/** What one kind of client is shown. One in the server's own program sees the text of errors, and a remote one does not. */
export class Audience {
  readonly fields: PrivateFields;
  readonly #isRemote: boolean;
  readonly #settings: Settings;
  readonly #values: ValueCodec;

  constructor(kind: "local" | "remote", settings: Settings, fields: PrivateFields, values: ValueCodec) {
    this.fields = fields;
    this.#isRemote = kind === "remote";
    this.#settings = settings;
    this.#values = values;
  }

  /** The error of a run, a task or a tool, in any form that LangGraph or the store gives it. */
  error(failure: unknown, fallback: string = "A node failed."): ShownError {
    const { name = "Error", message, code } = Object(failure) as Partial<ShownError> & { code?: CheckpointErrorCode };
    const error = typeof message === "string" ? { name, message } : describeError(failure);
    // Another library's error may have a code too, but a run's record keeps only this package's.
    const isCoded = failure instanceof CheckpointError || !(failure instanceof Error);
    const isOwn = (isCoded && isClientsFault(code)) || isOwnErrorName(name);
    return !this.#isRemote || isOwn ? error : { name: error.name, message: this.#textOf(error) ?? fallback };
  }

  readonly json = (value: unknown): string | Promise<string> =>
    encodeJson(value, (object) => this.#withoutToolError(object) ?? this.#values.encodeCustom(object));

  async response(value: unknown, headers: Record<string, string> = {}): Promise<Response> {
    return new Response(await this.json(value), { headers: { "Content-Type": "application/json", ...headers } });
  }

  #textOf(error: ShownError): string | undefined {
    const { errorMessage, onError } = this.#settings;
    try {
      const text: unknown = errorMessage?.(errorFrom(error));
      return typeof text === "string" ? text : undefined;
    } catch (cause) {
      onError(cause);
      return undefined;
    }
  }

  /** LangChain hands the model what a tool has thrown as that tool's result, at times with its stack. */
  #withoutToolError(value: object): object | undefined {
    if (!this.#isRemote || !ToolMessage.isInstance(value)) return undefined;
    const { content } = value;
    if (typeof content !== "string" || !content.endsWith(TOOL_ERROR_ENDING)) return undefined;
    const [, name = "Error", message] = /^(?:(\w+): )?(.*)$/s.exec(content.slice(0, -TOOL_ERROR_ENDING.length)) ?? [];
    const shown = this.#textOf({ name, message: message ?? "" }) ?? "The tool failed.";
    return { ...value.toDict().data, type: "tool", content: shown };
  }
}
