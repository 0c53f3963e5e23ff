import { Send, START } from "@langchain/langgraph/web";
import { TASKS } from "@langchain/langgraph-checkpoint";
import { hasCode } from "../base/errors.js";
import { CaptureCache } from "../codec/capture.js";
import type { Data } from "../codec/data.js";
import { graphClassOf } from "../pregel/index.js";
import { ValueCodec } from "./values.js";

// LangGraph keeps an UntrackedValue, such as a connection, out of writes. But it leaves it in a checkpoint's copy of
// the input and of pending Sends, where a saver cannot tell which fields are untracked. So there, a field that cannot
// be stored is left out. If it is tracked, it is also written, and that write is refused.

/** Like `ValueCodec.dump`, for a channel of a checkpoint. */
export function dumpChannel(values: ValueCodec, value: unknown, channel: string, cache: CaptureCache): Data {
  const dump = (each: unknown): Data =>
    channel === TASKS ? values.dumpSends(each, channel, cache) : values.dump(each, channel, cache);
  try {
    return dump(value);
  } catch (error) {
    if (!hasCode(error, "unsupported_value") || (channel !== START && channel !== TASKS)) throw error;
    return dump(channel === START ? storableFields(values, value) : storableSends(values, value));
  }
}

/** A Topic's checkpoint is a list of Sends, or a pair of such lists. */
function storableSends(values: ValueCodec, sends: unknown): unknown {
  if (Array.isArray(sends)) return sends.map((each) => storableSends(values, each));
  if (graphClassOf(sends) !== "Send") return sends;
  const send = sends as Send;
  return Object.assign(new Send("", undefined), send, { args: storableFields(values, send.args) });
}

function storableFields(values: ValueCodec, state: unknown): unknown {
  if (typeof state !== "object" || state === null || Object.getPrototypeOf(state) !== Object.prototype) return state;
  const isStorable = ([key, value]: [string, unknown]): boolean => {
    try {
      values.capture(value, key);
      return true;
    } catch (error) {
      return !hasCode(error, "unsupported_value");
    }
  };
  return Object.fromEntries(Object.entries(state).filter(isStorable));
}
