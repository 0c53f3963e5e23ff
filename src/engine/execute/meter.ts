import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import { type AIMessage, mergeUsageMetadata, type UsageMetadata } from "@langchain/core/messages";
import type { LLMResult } from "@langchain/core/outputs";
import { retryIfStale, StaleError } from "../../base/conflict.js";
import { amendReport, readReport } from "../../runs/index.js";
import type { ThreadContext } from "../context.js";

/** The tokens that a run has used, by the name of the model. */
export type UsageByModel = [model: string, usage: UsageMetadata][];

interface Call {
  /** The name that the model gives before it is called, if any. */
  readonly model: string | undefined;
  readonly className: string;
  /** The replies of the calls that have begun and ended within this one. */
  readonly within: Set<unknown>;
  /** What the provider has reported so far, which is all that is known of a call that breaks off. */
  streamed?: UsageMetadata;
}

function messageIn(generation: unknown): AIMessage | undefined {
  return (generation as { message?: AIMessage } | undefined)?.message;
}

function usageIn(generation: unknown): UsageMetadata | undefined {
  return messageIn(generation)?.usage_metadata;
}

/** A model that gives text and no messages reports its tokens beside its generations. */
function usageOfResult({ generations, llmOutput }: LLMResult): UsageMetadata | undefined {
  const { promptTokens = 0, completionTokens = 0, totalTokens } = llmOutput?.tokenUsage ?? {};
  const counted = { input_tokens: promptTokens, output_tokens: completionTokens, total_tokens: totalTokens };
  return usageIn(generations[0]?.[0]) ?? (totalTokens === undefined ? undefined : counted);
}

/** Adds the tokens of each model call to the run's report. The call waits for that, so every saved step is counted. */
export class Meter extends BaseCallbackHandler {
  readonly name = "Meter";
  override awaitHandlers = true;
  override ignoreChain = true;
  readonly #context: ThreadContext;
  readonly #runId: string;
  readonly #calls = new Map<string, Call>();
  readonly #unstored: UsageByModel = [];
  #storing = Promise.resolve();
  /** The last write, with how many calls it has added. One that seemed to fail may have taken effect. */
  #written: { readonly sums: string; readonly count: number } | undefined;

  constructor(context: ThreadContext, runId: string) {
    super();
    this.#context = context;
    this.#runId = runId;
  }

  /** A copy would count apart from this one. */
  override copy(): this {
    return this;
  }

  /** LangChain calls this for a chat model too. */
  override handleLLMStart(
    ...[llm, , id, , , , metadata]: Parameters<Required<BaseCallbackHandler>["handleLLMStart"]>
  ): void {
    this.#calls.set(id, {
      model: metadata?.ls_model_name as string | undefined,
      className: String(llm.id.at(-1)),
      within: new Set(),
    });
  }

  override handleChatModelStart(
    ...[llm, , id, , , , metadata]: Parameters<Required<BaseCallbackHandler>["handleChatModelStart"]>
  ): void {
    this.handleLLMStart(llm, [], id, undefined, undefined, undefined, metadata);
  }

  override handleLLMNewToken(
    _token: string,
    _index: unknown,
    id: string,
    _parent?: string,
    _tags?: string[],
    fields?: HandleLLMNewTokenCallbackFields,
  ): void {
    const [call, usage] = [this.#calls.get(id), usageIn(fields?.chunk)];
    if (call && usage) call.streamed = mergeUsageMetadata(call.streamed, usage);
  }

  /** Unlike a chunk's, the usage in a version 3 event is the total so far. */
  override handleChatModelStreamEvent(event: object, id: string): void {
    const [call, { usage }] = [this.#calls.get(id), event as { usage?: UsageMetadata }];
    if (call && usage) call.streamed = usage;
  }

  override handleLLMEnd(result: LLMResult, id: string): Promise<void> {
    const reply = messageIn(result.generations[0]?.[0]);
    // A model that wraps another hands on its reply, which has been counted.
    if (this.#calls.get(id)?.within.has(reply)) this.#calls.delete(id);
    for (const [earlier, call] of reply && this.#calls.has(id) ? this.#calls : []) {
      if (earlier === id) break;
      call.within.add(reply);
    }
    return this.#end([id], usageOfResult(result), reply?.response_metadata.model_name);
  }

  override handleLLMError(_error: unknown, id: string): Promise<void> {
    return this.#end([id]);
  }

  /** Counts the calls that were cut off. It never rejects. */
  finish(): Promise<void> {
    return this.#end([...this.#calls.keys()]);
  }

  #end(ids: readonly string[], total?: UsageMetadata, reportedModel?: string): Promise<void> {
    for (const id of ids) {
      const call = this.#calls.get(id);
      const usage = total ?? call?.streamed;
      if (call && usage) this.#unstored.push([call.model ?? reportedModel ?? call.className, usage]);
      this.#calls.delete(id);
    }
    // What the store does not take now is tried again with the next call, and at the run's end.
    return (this.#storing = this.#storing.then(() => retryIfStale(() => this.#store())).catch(() => {}));
  }

  async #store(): Promise<void> {
    const { records, values, threadId } = this.#context;
    const report = this.#unstored.length > 0 && (await readReport(records, { threadId, runId: this.#runId }));
    if (!report) return;
    const sums = new Map(values.revive(report.usage) as UsageByModel | undefined);
    if (this.#written?.sums === JSON.stringify([...sums])) this.#unstored.splice(0, this.#written.count);
    const count = this.#unstored.length;
    for (const [model, usage] of this.#unstored) sums.set(model, mergeUsageMetadata(sums.get(model), usage));
    const usage = values.capture([...sums], "usage");
    this.#written = { sums: JSON.stringify(values.revive(usage)), count };
    if (!(await amendReport(records, report, { usage }))) throw new StaleError();
    this.#written = undefined;
    this.#unstored.splice(0, count);
  }
}
