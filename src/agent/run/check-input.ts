import { type BaseMessageLike, coerceMessageLikeToMessage } from "@langchain/core/messages";
import { messageOf } from "../../base/errors.js";
import { inputWrites, pregelOf, type RunContext } from "../graph.js";
import { checkWrites } from "./state-change.js";

/** Why LangChain cannot make messages of a value, or `undefined` if it can. */
function coercionFailure(value: unknown): string | undefined {
  try {
    for (const each of [value].flat()) coerceMessageLikeToMessage(each as BaseMessageLike);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/**
 * Throws if the graph would refuse this input in any state: for its kind, by its schema, or as a malformed message.
 * A reducer's other errors are left to the run, since the state that the input will meet is not known yet.
 */
export async function checkInput(context: RunContext, input: unknown): Promise<void> {
  const parsed = await pregelOf(context.graph)._validateInput?.(input);
  for (const write of inputWrites(context.graph, parsed)) {
    const failure = coercionFailure(write[1]);
    if (failure === undefined) continue;
    // Only its reducer can tell whether a channel holds messages.
    await checkWrites(context, undefined, [write]).catch((error: unknown) => {
      if (messageOf(error) === failure) throw error;
    });
  }
}
