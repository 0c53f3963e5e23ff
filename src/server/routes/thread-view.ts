import { START, type StateSnapshot } from "@langchain/langgraph/web";
import type { ThreadStatus as ApiStatus } from "@langchain/langgraph-sdk";
import { hasCode } from "../../base/errors.js";
import type { ThreadState, ThreadView } from "../../engine/index.js";
import type { ThreadInfo } from "../../langgraph/options.js";
import type { Audience } from "../audience/audience.js";
import { shownStatus } from "../audience/events.js";
import { publicError } from "../http/errors.js";

const STATUSES: Record<ThreadState, ApiStatus> = {
  empty: "idle",
  idle: "idle",
  running: "busy",
  waiting: "busy",
  crashed: "busy",
  interrupted: "interrupted",
  paused: "interrupted",
  stopped: "idle",
  failed: "error",
};

function statusOf({ isBusy, status }: ThreadView): ApiStatus {
  return isBusy ? "busy" : STATUSES[status.state];
}

function withInterrupts(state: StateSnapshot, open: ReadonlySet<string | undefined>): StateSnapshot {
  const tasks = state.tasks.map((task) => ({
    ...task,
    interrupts: task.interrupts.filter(({ id }) => open.has(id)),
    ...(task.state && "values" in task.state && { state: withInterrupts(task.state, open) }),
  }));
  return { ...state, tasks };
}

/** LangGraph knows nothing of stored input or answers. This corrects a state of the latest step, and no older one. */
export function corrected(view: ThreadView, state: StateSnapshot, isLatest: boolean = false): StateSnapshot {
  const { checkpoint_id, checkpoint_ns, checkpoint_map } = state.config.configurable ?? {};
  const root = checkpoint_ns ? checkpoint_map?.[""] : checkpoint_id;
  if (!isLatest && root !== view.head?.history.latest) return state;
  const shown = withInterrupts(state, new Set(view.isBusy ? [] : view.status.interrupts.map(({ id }) => id)));
  if (!view.isBusy || checkpoint_ns || state.next.length > 0) return shown;
  // Clients take a thread with no next node for finished, and would not follow its run.
  const waiting = view.status.state === "waiting" ? state.tasks.filter(({ result }) => !result) : [];
  return { ...shown, next: waiting.length > 0 ? waiting.map(({ name }) => name) : [START] };
}

export async function latestState(view: ThreadView, subgraphs: boolean = false): Promise<StateSnapshot> {
  return corrected(view, await view.snapshot(subgraphs), true);
}

/** The fields of a thread that need none of its checkpoints. */
export function summaryJson({ threadId, createdAt, updatedAt, metadata }: ThreadInfo): object {
  const times = { created_at: createdAt, updated_at: updatedAt, state_updated_at: updatedAt };
  return { thread_id: threadId, ...times, metadata, config: {} };
}

/** The fields of a thread that come from its state. */
export interface ThreadDetails {
  readonly status: ApiStatus;
  readonly values: unknown;
  readonly interrupts: object;
  readonly error?: object;
}

export async function detailJson(view: ThreadView, audience: Audience): Promise<ThreadDetails> {
  const { values, tasks } = await latestState(view);
  const waiting = tasks.filter(({ interrupts }) => interrupts.length > 0);
  const { error } = shownStatus(audience, view.status);
  const status = statusOf(view);
  const interrupts = Object.fromEntries(waiting.map(({ id, interrupts }) => [id, interrupts]));
  const rest = {
    interrupts,
    ...(status === "error" && { error: { error: error?.name, message: error?.message } }),
  };
  return { status, values: audience.fields.omit(values), ...rest };
}

/** The details of a thread whose state cannot be read. Any other error is thrown again. */
export function unreadableJson(error: unknown, onError: (error: unknown) => void): ThreadDetails {
  if (!hasCode(error, "damaged", "unknown_type")) throw error;
  const { code, message } = publicError(error, onError);
  return { status: "error", values: {}, interrupts: {}, error: { error: code, message } };
}
