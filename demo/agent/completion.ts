import type { OpenAIClient } from "@langchain/openai";
import { newThreadId } from "langgraph-checkpoint-edge";
import { type Cut, CUTS } from "../chat/api.js";
import { ReplyError } from "./endpoint-errors.js";

type Chunk = OpenAIClient.ChatCompletionChunk;
type Delta = OpenAIClient.ChatCompletionChunk.Choice.Delta;

function isJsonObject(text: string): boolean {
  try {
    return JSON.parse(text).constructor === Object;
  } catch {
    return false;
  }
}

/**
 * One streamed reply, checked before LangChain sees it. LangChain would take a stream that just ends for a whole reply,
 * complete a tool's arguments that were cut short, and let a repeated id overwrite an earlier message.
 */
export class Completion {
  readonly #id = newThreadId();
  readonly #timeoutSeconds: number;
  /** The arguments of each tool call, by its index. */
  readonly #calls = new Map<number, string>();
  #hasText = false;
  #hasChunks = false;
  #finishReason: string | undefined;

  constructor(timeoutSeconds: number) {
    this.#timeoutSeconds = timeoutSeconds;
  }

  /** Why the reply is not whole. */
  get cut(): Cut | undefined {
    const reason = this.#finishReason;
    if (!reason || reason === "error") return "broken";
    return reason === "length" || reason === "content_filter" ? reason : undefined;
  }

  async *read(
    open: (signal: AbortSignal) => Promise<AsyncIterable<Chunk>>,
    stop: AbortSignal | null | undefined,
  ): AsyncGenerator<Chunk> {
    const silence = new AbortController();
    const listen = () => setTimeout(() => silence.abort(), 1000 * this.#timeoutSeconds);
    let timer = listen();
    try {
      for await (const chunk of await open(AbortSignal.any(stop ? [stop, silence.signal] : [silence.signal]))) {
        const [choice] = chunk.choices ?? [];
        if (!choice) continue;
        const { role: _, ...news } = choice.delta ?? {};
        // Empty chunks only keep the connection open.
        if (Object.values(news).some(Boolean)) {
          clearTimeout(timer);
          timer = listen();
        }
        this.#finishReason = choice.finish_reason || this.#finishReason;
        yield { ...chunk, id: this.#id, choices: [{ ...choice, delta: this.#take(news) }] };
      }
    } catch (error) {
      if (!silence.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
    }
    stop?.throwIfAborted();
    if (silence.signal.aborted && !this.#hasText && this.#calls.size === 0) {
      throw new ReplyError(`The endpoint sent nothing for ${this.#timeoutSeconds} s.`);
    }
    this.#check();
  }

  #take(delta: Delta): Delta {
    this.#hasChunks = true;
    this.#hasText ||= /\S/.test(delta.content ?? "");
    const tool_calls = delta.tool_calls?.map((call) => {
      // Some endpoints number no call, and send each whole.
      const index = call.index ?? this.#calls.size - (call.function?.name ? 0 : 1);
      const before = this.#calls.get(index);
      this.#calls.set(index, (before ?? "") + (call.function?.arguments ?? ""));
      // Others repeat their calls' ids, or give none. Mistral accepts only ids of nine letters and digits.
      return { ...call, index, id: before === undefined ? newThreadId().slice(-9) : undefined };
    });
    return { ...delta, role: "assistant", tool_calls };
  }

  /** Words that were cut short are worth keeping. A tool call that may be incomplete must never run. */
  #check(): void {
    const { cut } = this;
    if (!this.#hasChunks) throw new ReplyError("The endpoint did not stream a chat completion. Check the base URL.");
    if (this.#calls.size === 0) {
      if (!this.#hasText) throw new ReplyError(`The model's reply was empty. ${cut ? CUTS[cut] : ""}`.trim());
    } else if (cut) {
      throw new ReplyError(`The model's call of a tool was cut short, so it was not run. ${CUTS[cut]}`);
    } else if (![...this.#calls.values()].every((args) => isJsonObject(args || "{}"))) {
      throw new ReplyError("The model called a tool with arguments that are not JSON.");
    }
  }
}
