import { type BaseMessageLike, coerceMessageLikeToMessage } from "@langchain/core/messages";
import type { Engine } from "../engine/index.js";
import type { Requester } from "./access.js";
import { isRecord } from "./http/plain-data.js";
import type { RunSpec } from "./runs.js";

// The actions that starting a run needs, in both protocols.

function isOthersMessage(value: unknown): boolean {
  try {
    return typeof value === "object" && coerceMessageLikeToMessage(value as BaseMessageLike).type !== "human";
  } catch {
    return false;
  }
}

/** A reducer takes one message, or a list of them. Of a list, any item may be a pair such as ["ai", "Hello"]. */
function hasOthersMessage(input: unknown): boolean {
  const fields = isRecord(input) ? [input, ...Object.values(input)] : [input];
  return fields.some((field) => (Array.isArray(field) ? field : [field]).some(isOthersMessage));
}

/** Whether a run does more than a chat's user could. An input that comes with an answer is not used. */
function steers({ input, command, breakpoints }: RunSpec): boolean {
  const isSet = (part: unknown): boolean => part !== undefined && Object.keys(Object(part)).length > 0;
  return (
    [command?.goto, command?.update, ...Object.values(breakpoints ?? {})].some(isSet) ||
    (!command && hasOthersMessage(input))
  );
}

/**
 * Throws unless the requester may start this run. It resolves to whether the run may also cancel those that have the
 * thread. A stateless run has no thread.
 */
export async function authorizeRun(
  engine: Engine,
  requester: Requester,
  threadId: string | undefined,
  spec: RunSpec,
): Promise<boolean> {
  if (!requester.isRestricted) return true;
  const target = { threadId };
  const isAnswer = spec.command?.resume !== undefined;
  await requester.require(isAnswer ? "run.answer" : "run.create", target);
  if (steers(spec)) await requester.require("run.steer", target);
  if (threadId === undefined || isAnswer) return true;
  if (spec.createsThread && !(await engine.host.thread(threadId).threads.readHead(threadId))) {
    await requester.require("thread.create", target);
  } else if (Object.keys(spec.threadMetadata ?? {}).length > 0) await requester.require("thread.update", target);
  return spec.strategy === "interrupt" || spec.strategy === "rollback" ? requester.may("run.cancel", target) : true;
}
