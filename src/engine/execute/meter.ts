import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import { mergeUsageMetadata, type UsageMetadata } from "@langchain/core/messages";
import type { LLMResult } from "@langchain/core/outputs";
import { retryIfStale, StaleError } from "../../base/conflict.js";
import { amendReport, readReport } from "../../runs/index.js";
import type { ThreadContext } from "../context.js";

/** The tokens that a run has used, by the name of the model. */
export type UsageByModel = [model: string, usage: UsageMetadata][];

interface Call {
  readonly model: string;
  /** What the provider has reported so far, which is all that is known of a call that breaks off. */
  streamed?: UsageMetadata;
}

function usageIn(generation: unknown): UsageMetadata | undefined {
  return (generation as { message?: { usage_metadata?: UsageMetadata } } | undefined)?.message?.usage_metadata;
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
    this.#calls.set(id, { model: String((metadata?.ls_model_name as string | undefined) ?? llm.id.at(-1)) });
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
    return this.#end([id], usageOfResult(result));
  }

  override handleLLMError(_error: unknown, id: string): Promise<void> {
    return this.#end([id]);
  }

  /** Counts the calls that were cut off. It never rejects. */
  finish(): Promise<void> {
    return this.#end([...this.#calls.keys()]);
  }

  #end(ids: readonly string[], total?: UsageMetadata): Promise<void> {
    for (const id of ids) {
      const call = this.#calls.get(id);
      const usage = total ?? call?.streamed;
      if (call && usage) this.#unstored.push([call.model, usage]);
      this.#calls.delete(id);
    }
    // What the store does not take now is tried again with the next call, and at the run's end.
    return (this.#storing = this.#storing.then(() => retryIfStale(() => this.#store())).catch(() => {}));
  }

  async #store(): Promise<void> {
    const { records, values, threadId } = this.#context;
    const added = [...this.#unstored];
    const report = added.length > 0 && (await readReport(records, { threadId, runId: this.#runId }));
    if (!report) return;
    const sums = new Map(values.revive(report.usage) as UsageByModel | undefined);
    for (const [model, usage] of added) sums.set(model, mergeUsageMetadata(sums.get(model), usage));
    if (!(await amendReport(records, report, { usage: values.capture([...sums], "usage") }))) throw new StaleError();
    this.#unstored.splice(0, added.length);
  }
}
