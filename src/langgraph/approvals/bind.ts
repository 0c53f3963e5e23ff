// A call that was put to a person runs only as that person has decided, whether or not a guard still stands before it.
import type { RunnableConfig } from "@langchain/core/runnables";
import { type CheckpointTuple, RESUME } from "@langchain/langgraph-checkpoint";
import { invalidArgument, quote } from "../../base/errors.js";
import {
  type Asked,
  aroundTools,
  asAnswered,
  ask,
  CALLER_TASK,
  clear,
  graphNamespace,
  hasAnswers,
  isResuming,
  isTaskResult,
  keepFinishedTasks,
  missingNodeMessage,
  replyOf,
  saverOf,
  stepCheckpointId,
  type ToolUse,
} from "../../pregel/index.js";
import { configOf } from "../tuples.js";
import { isSame, isSameAction } from "./actions.js";
import { carryOut, type Decision, decisionOf, isRefusal, pairUp, UNDECIDED } from "./decisions.js";
import { askedAbout, callOf } from "./questions.js";
import {
  BATCH_NODE,
  type Batch,
  batchOf,
  pausesIn,
  QUESTIONS,
  questionsOf,
  type Request,
  setBinder,
} from "./recall.js";

/** Whether a question offered a decision about its nth call. One of `per_call` says so only in its schema. */
function offers({ value, response_schema }: Partial<Asked>, { type }: Decision, index: number): boolean {
  const offered = (value as Request | undefined)?.reviewConfigs?.[index]?.allowedDecisions ?? response_schema;
  return !offered || JSON.stringify(offered).includes(`"${type}"`);
}

/** What is left to do for a call that was asked about in an earlier step, where the decision may have been ignored. */
export function batchDecision(use: ToolUse): Decision | undefined {
  const { config, call } = use;
  const batch = batchOf(use);
  if (!batch) return undefined;
  const { pause, answer } = batch;
  const { calls } = batch.reply;
  const requests = (pause.value as Required<Request>).actionRequests;
  const index = pairUp(requests, calls).findIndex((i) => i >= 0 && calls[i]?.id === call.id);
  if (index < 0) return undefined;

  const { decisions } = (answer ?? {}) as { decisions?: unknown[] };
  const decision = decisions?.length === requests.length ? decisionOf(decisions[index], call.name) : undefined;
  if (!decision || !offers(pause, decision, index)) return UNDECIDED;
  if (decision.type !== "edit") return decision;
  const isIgnored = replyOf(config)?.tool_calls?.some(
    (each) => each.id === call.id && isSameAction(each, requests[index] as never),
  );
  if (!isIgnored || isSameAction(call, decision.editedAction)) return { type: "approve" };
  return decision.editedAction.name === call.name ? decision : UNDECIDED;
}

/** Takes the answer to a question whose guard is gone. Without a valid one, it asks again as that guard did. */
export function answerFor(use: ToolUse, asked: Asked): Promise<unknown> {
  const { config, call } = use;
  const { key, position, response_schema: responseSchema, timeout } = asked;
  const { name, args } = callOf(asked) ?? call;
  const parse = (answer: unknown): Decision => {
    const decision = decisionOf(answer, name);
    if (decision && offers(asked, decision, 0) && (decision.type !== "edit" || decision.editedAction.name === name)) {
      return decision;
    }
    // With `issues`, it counts as the error of a schema, which leaves the interrupt open.
    throw Object.assign(invalidArgument(`The answer is not a decision that is allowed for ${quote(name)}.`), {
      issues: [],
    });
  };
  const allowedDecisions = ["approve", "reject"];
  const value = asked.value ?? {
    actionRequests: [{ name, args }],
    reviewConfigs: [{ actionName: name, allowedDecisions }],
  };
  const { answer, position: at } = ask<Decision>(config, value, {
    responseSchema,
    key,
    position,
    parse,
    timed: timeout && { timeout },
  } as never);
  const decision = isRefusal(answer) || isSame(args, call.args) ? answer : UNDECIDED;
  if (!key && !isRefusal(decision)) {
    // That was middleware's question. The tool's own guard may have asked one after it.
    const inner = use.withArgs(clear(decision.type === "edit" ? decision.editedAction.args : call.args));
    const later = askedAbout(inner, false);
    if (later) return answerFor(inner, later);
  }
  return carryOut(use, decision, at);
}

/** In `configurable`: the configs of the graphs that a tool has resumed at an open question. */
const RESUMED = "__edge_resumed";

/** LangGraph ends a graph whose next node is gone as if it had finished, and the tool would report its success. */
async function runResumed(use: ToolUse): Promise<unknown> {
  const resumed: RunnableConfig[] = [];
  const result = await use.with({ [RESUMED]: resumed }).run();
  // An agent also reads its state with that config, so a question can be in the list twice.
  const batches = resumed.flatMap((config) => questionsOf(config)?.batch ?? []);
  const hasRun = ({ pause }: Batch): boolean => batches.some((each) => each.hasRun && each.pause.id === pause.id);
  if (batches.every((batch) => batch.answerers.length === 0 || hasRun(batch))) return result;
  throw new Error(`The subagent of ${quote(use.call.name)} did not finish. ${missingNodeMessage(BATCH_NODE)}`);
}

async function bound(use: ToolUse): Promise<unknown> {
  keepFinishedTasks(use.config);
  const decision = batchDecision(use);
  if (decision && decision.type !== "approve") return carryOut(use, decision);
  const asked = use.clearedBy === "tool" ? undefined : askedAbout(use, false);
  if (asked) return answerFor(use, asked);
  return isResuming(use.config) ? runResumed(use) : use.run();
}

/** LangGraph keeps an answer without an id after a task has taken it, and would give it to the task's next question. */
function dropTakenDecision(tuple: CheckpointTuple): void {
  const writes = tuple.pendingWrites ?? [];
  const answers = writes.filter(([, channel]) => channel === RESUME);
  const bare = answers.find(([taskId, , value]) => taskId === CALLER_TASK && decisionOf(value, ""));
  const isTaken = answers.some(
    (write) => write !== bare && [write[2]].flat().some((each) => isSame(asAnswered(each), bare?.[2])),
  );
  if (bare && isTaken) writes.splice(writes.indexOf(bare), 1);
}

function bindRun(start: CheckpointTuple, wasAsked: boolean, config: RunnableConfig): void {
  if (wasAsked) aroundTools(bound);
  const isWaiting = wasAsked && !start.pendingWrites?.some(([, channel]) => isTaskResult(channel));
  if (isWaiting && isResuming(config)) config.configurable?.[RESUMED]?.push(config);
  dropTakenDecision(start);
}

/** From now on, each run that starts at a question has its calls bound to the decisions. */
export function bindRuns(): void {
  setBinder(bindRun);
}

/** For a guard. Another saver tells a run nothing, so the questions of a task that is continued are read from it. */
export async function bindTask(config: RunnableConfig): Promise<void> {
  if (questionsOf(config) || !(isResuming(config) || hasAnswers(config))) return;
  const { configurable = {} } = config;
  const start = await saverOf(config)?.getTuple(
    configOf(configurable["thread_id"], graphNamespace(config), stepCheckpointId(config)),
  );
  Object.assign(configurable, { [QUESTIONS]: { open: pausesIn(start) } });
  aroundTools(bound);
}
