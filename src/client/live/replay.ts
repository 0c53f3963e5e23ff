import type { ThreadEvent, Values } from "./controller.js";

// A stream begins with the thread's current or last run, of which a hook that has just read the thread knows a part or all.

/** The checkpoint at which a thread was read. */
export interface Reading {
  readonly runId: string | undefined;
  readonly step: number;
  readonly isIdle: boolean;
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
 * The hook keeps its messages when an earlier step is replayed, but takes that step's other fields. So `keep` rewrites the
 * states of the run's steps before `step`.
 */
export function withoutRewinding(runId: string, step: number, keep: (values: Values) => Values): FrameFilter {
  let isEarlier = false;
  /** A state and the corrections that follow it differ only in the last part of their ids. */
  let earlierId: string | undefined;
  return (frame) => {
    if (!isOfRun(frame, runId) || !/"method":"(checkpoints|values)"/.test(frame)) return frame;
    const event = JSON.parse(DATA.exec(frame)?.[0] as string) as ThreadEvent & { readonly event_id: string };
    const { namespace, data } = event.params;
    if (namespace.length > 0) return frame;
    if (event.method === "checkpoints") isEarlier = (data.step as number) < step;
    if (event.method !== "values") return frame;
    const id = event.event_id.replace(/:\w+$/, "");
    if (isEarlier) earlierId = id;
    isEarlier = false;
    if (id !== earlierId) return frame;
    return frame.replace(DATA, () => JSON.stringify({ ...event, params: { ...event.params, data: keep(data) } }));
  };
}
