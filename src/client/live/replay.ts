import type { ThreadEvent } from "./controller.js";

// A stream begins by replaying the thread's current or last run. A hook that has just read the thread is ahead of that.

/** A thread as it was read. */
export interface Reading {
  readonly runId: string | undefined;
  /** The step and the state of an unfinished run. An idle thread has none. */
  readonly unfinished: { readonly step: number; readonly values: object } | undefined;
}

/** Returns the frame to pass on, or none. */
export type FrameFilter = (frame: string) => string | [];

const DATA = /(?<=^data: )[^\n]*/m;

function isOfRun(frame: string, runId: string): boolean {
  return frame.includes(`\nid: synth:${runId}:`);
}

/** The run that has left a thread idle would make the hook look busy, and type its last reply again. */
export function withoutRun(runId: string): FrameFilter {
  return (frame) => (isOfRun(frame, runId) ? [] : frame);
}

/**
 * When an earlier step is replayed, the hook keeps its messages, but overwrites its other fields with that step's. So the
 * states up to the one that was read get the fields that were read. Those include the writes of that step's finished nodes.
 */
export function withoutRewinding(
  runId: string,
  read: NonNullable<Reading["unfinished"]>,
  messagesKey: string,
): FrameFilter {
  let replayedStep = -Infinity;
  let isKnown = false;
  /** A state and the corrections that follow it differ only in the last part of their ids. */
  let knownId: string | undefined;
  return (frame) => {
    if (!isOfRun(frame, runId) || !/"method":"(checkpoints|values)"/.test(frame)) return frame;
    const event = JSON.parse(DATA.exec(frame)?.[0] as string) as ThreadEvent & { readonly event_id: string };
    const { namespace, data } = event.params;
    if (namespace.length > 0) return frame;
    if (event.method === "checkpoints") {
      isKnown = replayedStep < read.step && (data.step as number) <= read.step;
      replayedStep = data.step as number;
    }
    if (event.method !== "values") return frame;
    const id = event.event_id.replace(/:\w+$/, "");
    if (isKnown) knownId = id;
    isKnown = false;
    if (id !== knownId) return frame;
    const params = { ...event.params, data: { ...read.values, [messagesKey]: data?.[messagesKey] } };
    return frame.replace(DATA, () => JSON.stringify({ ...event, params }));
  };
}
