import { interrupt as ambientInterrupt } from "@langchain/langgraph/web";
import { RESUME } from "@langchain/langgraph-checkpoint";
import { CheckpointError } from "../base/errors.js";
import { type NodeConfig, withConfig } from "./context.js";
import { LABEL, labelOf, type Scratchpad, scratchpadOf } from "./scratchpad.js";
import { type InterruptOptions, parseAnswer, pauseAfter, takeAnswerById } from "./stock-interrupt.js";
import { hasUniqueInterruptIds } from "./versions.js";

// LangGraph keeps a task's answers in a list, and hands them out in the order of the calls to interrupt(). Concurrent
// callers may come in another order when the task runs again. So such a caller adds a label to the list when it
// interrupts. LangGraph appends the answer, which then belongs to the label before it.

/** In `configurable`: a function that hears of an invalid answer whose error a ToolNode would have swallowed. */
export const ON_INVALID_ANSWER = "__edge_on_invalid_answer";

/** A field that is added to a decision. LangGraph stores only a task's last question, and a later deploy needs them all. */
const QUESTION = "__edge_question";

/** What time or an event does to an interrupt. These fields stand beside its value, so that no value can pass for them. */
export interface Timed {
  /** It waits for the first of these times and events, and not for a person. Only a race has more than one. */
  readonly wait?: readonly { readonly until?: number; readonly event?: string }[] | undefined;
  /** The answer that it gets if no person has given one by then. */
  readonly timeout?: { readonly at: number; readonly answer: unknown } | undefined;
}

/** An interrupt as LangGraph stores it. */
export interface Pause extends Timed {
  readonly id?: string;
  readonly value?: unknown;
  readonly response_schema?: object;
}

/** A question that the task asked when it ran before. */
export interface Asked extends Pause {
  /** Where its answer is, or will be. */
  readonly position: number;
  readonly key: string | undefined;
  readonly answer: unknown;
}

interface AskOptions extends InterruptOptions {
  readonly key?: string | undefined;
  /**
   * For a question whose answer must reach no other caller, and which must take no other's answer: the position at
   * which it was asked before, or `Infinity` if it is new. Its answer must be an object.
   */
  readonly position?: number | undefined;
  readonly timed?: Timed | undefined;
  /** Checks the answer in place of `responseSchema`. */
  readonly parse?: (answer: unknown) => unknown;
}

/** What one attempt at a task has done so far. */
interface Attempt {
  readonly number: number | undefined;
  readonly callsByKey: Map<string, number>;
  /** The position of the last answer that was handed out by order. */
  cursor: number;
  /** `interruptCounter` as it was left. LangGraph's own `interrupt()` moves it on. */
  counter: number;
  /** The interrupt that is ending the attempt. A task shows one at a time. */
  pause?: unknown;
}

const attempts = /* @__PURE__ */ new WeakMap<Scratchpad, Attempt>();

/** A node's retry policy keeps the scratchpad, and resets its counter. Calls of the failed attempt may still be running. */
function attemptOf(pad: Scratchpad, config: NodeConfig): Attempt {
  const last = attempts.get(pad);
  if (!last) takeAnswerById(config.configurable, pad.resume);
  // The config of a middleware hook has no number.
  const number = (config as { executionInfo?: { nodeAttempt?: number } }).executionInfo?.nodeAttempt;
  const isReset = last !== undefined && pad.interruptCounter < last.counter;
  const ahead = number === undefined || last?.number === undefined ? Number(isReset) : number - last.number;
  if (ahead < 0 || (isReset && ahead === 0)) {
    throw new CheckpointError("aborted", "This call belongs to an attempt at its node that has already failed.");
  }
  if (ahead > 0 && pad.interruptCounter === last?.counter) pad.interruptCounter = -1;
  const counter = pad.interruptCounter;
  const attempt = last && ahead === 0 ? last : { number, callsByKey: new Map(), cursor: counter, counter };
  if (attempt.counter !== counter) attempt.cursor = counter;
  attempts.set(pad, attempt);
  return attempt;
}

const isLabel = (entry: unknown): boolean => labelOf(entry) !== undefined;

const questionOf = (entry: unknown): unknown => (entry as { [QUESTION]?: unknown } | null | undefined)?.[QUESTION];

/** An entry of a task's list as it was answered. */
export const asAnswered = (entry: unknown): unknown =>
  questionOf(entry) ? { ...(entry as object), [QUESTION]: undefined } : entry;

/**
 * Whether the error for an invalid answer must not be thrown here. A ToolNode would hand it to the model and go on,
 * a subgraph may be running inside a tool, and an older LangGraph would abort the other tasks and so run them twice.
 * A durable thread is told instead, and throws it when the run has ended.
 */
function reportInvalid(config: NodeConfig, error: unknown): boolean {
  const report = config.configurable?.[ON_INVALID_ANSWER] as ((error: unknown) => void) | undefined;
  const inSubgraph = String(config.configurable?.["checkpoint_ns"]).includes("|");
  if (!("toolCall" in config || (report && (inSubgraph || !hasUniqueInterruptIds())))) return false;
  report?.(error);
  return true;
}

/** The position of a caller's answer, or -1. */
function findAnswer(pad: Scratchpad, attempt: Attempt, label: string, { key, position }: AskOptions): number {
  const list = pad.resume;
  const from = position ?? attempt.cursor + 1;
  // A Command({ resume }) without an id answers the interrupt that was shown last.
  const awaitsAnswer = list.some(isLabel) ? isLabel(list.at(-1)) : from === list.length;
  if (awaitsAnswer && pad.nullResume !== undefined) list.push(pad.consumeNullResume());

  const labelled = list.findLastIndex((entry) => labelOf(entry) === label) + 1;
  if (labelled > 0) return labelled < list.length && !isLabel(list[labelled]) ? labelled : -1;
  const next = list.findIndex(
    (entry, i) => i >= from && !isLabel(entry) && !isLabel(list[i - 1]) && (i === position || !questionOf(entry)),
  );
  // A caller with a key takes an answer by order only from a task that was interrupted before it had labels.
  if (next < 0 || (key !== undefined && list.slice(0, next).some(isLabel))) return -1;
  attempt.cursor = next;
  return next;
}

function askedAt(config: NodeConfig, open: readonly Pause[], position: number): Asked {
  const list = (scratchpadOf(config) as Scratchpad).resume;
  const key = labelOf(list[position - 1])?.replace(/^\d+:/, "");
  const answer = list[position];
  const id = open.length > 0 && pauseAfter(position, config.configurable).interrupts[0]?.id;
  const value = questionOf(answer);
  return { ...(value ? { value } : open.find((each) => each.id === id)), position, key, answer };
}

/**
 * The first of the task's earlier questions that `matches` picks and that no caller has come to in this attempt.
 * `open` are the interrupts that were stored when the run began.
 */
export function findAsked(
  config: NodeConfig,
  open: readonly Pause[],
  matches: (asked: Asked) => unknown,
): Asked | undefined {
  const pad = scratchpadOf(config) as Scratchpad;
  const list = pad.resume;
  for (let position = 0; position <= list.length; position++) {
    const asked = askedAt(config, open, position);
    if (!matches(asked)) continue;
    const { key } = asked;
    const count = labelOf(list[position - 1])?.split(":")[0];
    const { callsByKey } = attemptOf(pad, config);
    if (key === undefined ? position > pad.interruptCounter : Number(count) >= (callsByKey.get(key) ?? 0)) return asked;
  }
  return undefined;
}

/** The question whose answer the task has taken last. */
export function lastTaken(config: NodeConfig, open: readonly Pause[]): Asked | undefined {
  const { interruptCounter } = scratchpadOf(config) as Scratchpad;
  return interruptCounter < 0 ? undefined : askedAt(config, open, interruptCounter);
}

function storeAnswers(config: NodeConfig): void {
  const send = config.configurable?.["__pregel_send"] as (writes: unknown[]) => void;
  send([[RESUME, [...(scratchpadOf(config) as Scratchpad).resume]]]);
}

/** Stores a question with its answer, which must be an object. */
export function keepQuestion(config: NodeConfig, { position, value }: Pick<Asked, "position" | "value">): void {
  const list = (scratchpadOf(config) as Scratchpad).resume;
  list[position] = { ...(list[position] as object), [QUESTION]: value };
  storeAnswers(config);
}

/** How many callers have come with this key before, in this attempt at the task. */
export function countCall(config: NodeConfig, key: string): number {
  const { callsByKey } = attemptOf(scratchpadOf(config) as Scratchpad, config);
  const count = callsByKey.get(key) ?? 0;
  callsByKey.set(key, count + 1);
  return count;
}

/** Interrupts, or returns the answer for `key` and its position, which is the same each time that the task runs. */
export function ask<Answer>(
  config: NodeConfig,
  value: unknown,
  options: AskOptions,
): { answer: Answer; position: number } {
  const pad = scratchpadOf(config);
  // LangGraph's own interrupt() says what is missing.
  if (!pad) return withConfig(config, () => ambientInterrupt(value) as never);
  const list = pad.resume;
  const { key, parse = (answer) => parseAnswer(config.configurable, answer, options) } = options;
  const attempt = attemptOf(pad, config);
  if (attempt.pause) throw attempt.pause;
  const label = `${countCall(config, key ?? "")}:${key ?? ""}`;

  // If LangGraph's own interrupt() has just thrown, a label would take the place of its answer.
  let needsLabel = (key !== undefined || list.some(isLabel)) && pad.interruptCounter < list.length;
  const position = findAnswer(pad, attempt, label, options);
  if (position >= 0) {
    const isNewest = position === list.length - 1;
    try {
      attempt.counter = pad.interruptCounter = position;
      const answer = parse(list[position]) as Answer;
      if (options.position !== undefined) keepQuestion(config, { position, value });
      else if (isNewest) storeAnswers(config);
      return { answer, position };
    } catch (error) {
      // An older answer was stored by another caller before this one could check it, so this one interrupts anew.
      if (!(isNewest ? reportInvalid(config, error) : isLabel(list[position - 1]))) throw error;
      if (isNewest) {
        // Without the answer, the interrupt is repeated under the same id.
        list.pop();
        needsLabel = false;
      }
    }
  }
  if (needsLabel && labelOf(list.at(-1)) !== label) list.push({ [LABEL]: label });
  if (list.length > 0) storeAnswers(config);
  attempt.counter = pad.interruptCounter = list.length;
  const pause = pauseAfter(list.length, config.configurable, value, options);
  Object.assign(pause.interrupts[0] as object, options.timed);
  throw (attempt.pause = pause);
}
