import { Command, isCommand, isGraphBubbleUp, task } from "@langchain/langgraph/web";
import { crc32OfText } from "../base/bytes.js";
import { messageOf } from "../base/errors.js";
import { countCall } from "./ask.js";
import { type Scratchpad, scratchpadOf } from "./scratchpad.js";
import { type NodeConfig, withConfig } from "./context.js";

/** LangGraph numbers the tasks that a node starts from 0. Each position of an answer gets a range far above those. */
const RANGE = 1_000_000;

/** Nested, so that a stream of messages does not take a saved message for a new one. Empty after an interrupt. */
export interface SavedCall {
  readonly result?: { readonly value?: unknown; readonly command?: ConstructorParameters<typeof Command>[0] };
  /** `answers` is the length of the node's list of answers when the call threw. */
  readonly failure?: { readonly message: string; readonly answers: number };
}

/** A task that throws fails the run, so the error is saved as a value. The caller may hand it to the model. */
export async function saveCall(outcome: Promise<unknown>, config: NodeConfig): Promise<SavedCall> {
  const pad = scratchpadOf(config) as Scratchpad;
  try {
    const value = await outcome;
    if (!isCommand(value)) return { result: { value } };
    return { result: { command: { update: value.update, goto: value.goto, graph: value.graph } } };
  } catch (error) {
    return isGraphBubbleUp(error as Error)
      ? {}
      : { failure: { message: messageOf(error), answers: pad.resume.length } };
  }
}

export function resultOfSaved({ command, value }: NonNullable<SavedCall["result"]>): unknown {
  return command ? new Command(command) : value;
}

/**
 * Runs `call` as a LangGraph task. The run then waits for it even if its node is interrupted, and the node gets the
 * saved result when it runs again. `place` is the position of the answer that approved the call, or else a text that names it.
 */
export async function once(
  config: NodeConfig,
  name: string,
  place: number | string,
  call: () => Promise<unknown>,
): Promise<unknown> {
  const pad = scratchpadOf(config) as Scratchpad;
  // A model may give two calls one id, and LangGraph ends the run in silence if two tasks have one.
  const numbered = (text: string): string => `${countCall(config, `once ${text}`)} ${text}`;
  const position = typeof place === "number" ? place : RANGE + (crc32OfText(numbered(place)) >>> 0);
  let outcome: Promise<unknown> | undefined;
  let last: SavedCall = {};
  const run = task(name, (): Promise<SavedCall> => {
    const { failure } = last;
    // A node that runs again for a new answer gets the same error. One that is retried makes the call again.
    outcome = failure && failure.answers < pad.resume.length ? Promise.reject(new Error(failure.message)) : call();
    return saveCall(outcome, config);
  });
  // A task without a result is followed by the next one of its range.
  for (let index = (position + 1) * RANGE; ; index++) {
    // A task's id comes from this counter, which would otherwise depend on the order of concurrent calls.
    const { callCounter } = pad;
    pad.callCounter = index;
    const saved = withConfig(config, run);
    pad.callCounter = callCounter;
    last = await saved;
    if (outcome) return outcome;
    if (last.result) return resultOfSaved(last.result);
  }
}
