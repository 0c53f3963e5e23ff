import type { OpenAIClient } from "@langchain/openai";
import { newThreadId } from "langgraph-checkpoint-edge";
import { type Cut, CUTS, ReplyError } from "./replies.js";

type Chunk = OpenAIClient.ChatCompletionChunk;
type Delta = OpenAIClient.ChatCompletionChunk.Choice.Delta;

/** What endpoints give as the finish reason of a whole reply. */
const WHOLE = /^(stop|stop_sequence|tool_calls|tool_use|function_call|end_turn|eos|eos_token)$/i;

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
  /** The tool calls so far, each with the index that the endpoint gave it. */
  readonly #calls: { given: number | undefined; args: string }[] = [];
  #hasText = false;
  #hasChunks = false;
  #finishReason: string | undefined;

  constructor(timeoutSeconds: number) {
    this.#timeoutSeconds = timeoutSeconds;
  }

  /** Why the reply is not whole. */
  get cut(): Cut | undefined {
    const reason = this.#finishReason ?? "";
    if (WHOLE.test(reason)) return undefined;
    return /length|max_tokens/i.test(reason) ? "length" : /filter|safety/i.test(reason) ? "content_filter" : "broken";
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
        if (Object.values(news).some((part) => (part as string | unknown[] | null)?.length)) {
          clearTimeout(timer);
          timer = listen();
        }
        this.#finishReason = choice.finish_reason || this.#finishReason;
        yield { ...chunk, id: this.#id, choices: [{ ...choice, delta: this.#take(news) }] };
        // The connection may stay open.
        if (this.#finishReason) break;
      }
    } catch (error) {
      if (!silence.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
    }
    stop?.throwIfAborted();
    if (silence.signal.aborted && !this.#hasText && this.#calls.length === 0) {
      throw new ReplyError(`The endpoint sent nothing for ${this.#timeoutSeconds} s.`);
    }
    this.#check();
  }

  #take(delta: Delta): Delta {
    this.#hasChunks = true;
    const content = delta.content || delta.refusal;
    this.#hasText ||= /\S/.test(content ?? "");
    const tool_calls = delta.tool_calls?.map((call) => {
      const { name, arguments: args = "" } = call.function ?? {};
      // Some endpoints number no call, or every call alike. Then a name after whole arguments starts the next one.
      const last = this.#calls.findLast(({ given }) => given === call.index);
      const known = last && !(name && isJsonObject(last.args)) ? last : undefined;
      const current = known ?? { given: call.index, args: "" };
      if (!known) this.#calls.push(current);
      current.args += args ?? "";
      // Others repeat their calls' ids, or give none. Mistral accepts only ids of nine letters and digits.
      return { ...call, index: this.#calls.indexOf(current), id: known ? undefined : newThreadId().slice(-9) };
    });
    return { ...delta, role: "assistant", content, tool_calls };
  }

  /** Words that were cut short are worth keeping. A tool call that may be incomplete must never run. */
  #check(): void {
    const { cut } = this;
    if (!this.#hasChunks) throw new ReplyError("The endpoint did not stream a chat completion. Check the base URL.");
    if (this.#calls.length === 0) {
      if (!this.#hasText) throw new ReplyError(`The model's reply was empty. ${cut ? CUTS[cut] : ""}`.trim());
    } else if (cut) {
      throw new ReplyError(`The model's call of a tool was cut short, so it was not run. ${CUTS[cut]}`);
    } else if (!this.#calls.every(({ args }) => isJsonObject(args || "{}"))) {
      throw new ReplyError("The model called a tool with arguments that are not JSON.");
    }
  }
}
