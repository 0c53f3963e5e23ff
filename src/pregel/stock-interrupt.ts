import { type JSONSchema, toJsonSchema } from "@langchain/core/utils/json_schema";
import { type InteropZodType, interopParse, isInteropZodSchema } from "@langchain/core/utils/types";
import { type GraphInterrupt, interrupt, isGraphInterrupt } from "@langchain/langgraph/web";
import { withConfig } from "./context.js";
import { hasInterruptOptions, pauseOf } from "./versions.js";

// LangGraph's own interrupt(), with what its older releases lack.

/** The options of LangGraph's `interrupt()`. */
export interface InterruptOptions {
  /** Describes the answer to a client. A Zod schema also checks and parses it. */
  responseSchema?: InteropZodType | JSONSchema;
}

type Configurable = Record<string, unknown> | undefined;

function interruptWithSchema(value: unknown, options: InterruptOptions | undefined): unknown {
  const schema = options?.responseSchema;
  if (schema === undefined || hasInterruptOptions()) return interrupt(value, options);
  try {
    const answer: unknown = interrupt(value);
    return isInteropZodSchema(schema) ? interopParse(schema, answer) : answer;
  } catch (error) {
    if (isGraphInterrupt(error))
      Object.assign(error.interrupts[0] as object, { response_schema: toJsonSchema(schema) });
    throw error;
  }
}

function interruptWith(
  configurable: Configurable,
  answers: unknown[],
  value: unknown,
  options?: InterruptOptions,
): unknown {
  const scratchpad = { resume: answers, interruptCounter: -1 };
  // It would store only these answers, and so drop those of other callers.
  const own = { ...configurable, __pregel_scratchpad: scratchpad, __pregel_send: undefined };
  return withConfig({ configurable: own }, () => interruptWithSchema(value, options));
}

/** Returns the answer as its schema parses it, or throws the error that LangGraph would. */
export function parseAnswer(
  configurable: Configurable,
  answer: unknown,
  options: InterruptOptions | undefined,
): unknown {
  return interruptWith(configurable, [answer], undefined, options);
}

/**
 * What a task throws to interrupt when it has taken so many answers. Since LangGraph 1.7.0 the id is a hash of the
 * task's namespace and that count. Before, it is a hash of the namespace, so the count is added to that.
 */
export function pauseAfter(
  taken: number,
  configurable: Configurable,
  value?: unknown,
  options?: InterruptOptions,
): GraphInterrupt {
  const ns = configurable?.["checkpoint_ns"] as string;
  const numbered = { ...configurable, checkpoint_ns: taken > 0 ? `${ns}|${taken}` : ns };
  return pauseOf(() => interruptWith(numbered, [], value, options));
}

/** Before 1.7.0, LangGraph looks only for the id of a task's first interrupt among the answers that a run is given. */
export function takeAnswerById(configurable: Configurable, taken: unknown[]): void {
  const answers = configurable?.["__pregel_resume_map"] as Record<string, unknown> | undefined;
  if (!answers || taken.length === 0) return;
  const id = pauseAfter(taken.length, configurable).interrupts[0]?.id as string;
  if (id in answers) taken.push(answers[id]);
}
