// The facade of this folder. `durableThread` and `agentServer` are both built on it.

export type { RunError } from "../runs/index.js";
export { allowanceOf, mayStartAnother, sharingQueries, OutOfQueries } from "./allowance.js";
export { answersById, isInterruptId, stateWhenAsked } from "./bare-answer.js";
export { Engine, type RunInfo, type ThreadView } from "./engine.js";
export { changeIdOf, hashOfInterrupts, type ThreadChange } from "./events/changes.js";
export { copiesOf } from "./events/copies.js";
export {
  type Chunk,
  lastEventIds,
  logOfEventId,
  requireEventId,
  type RunEvent,
  type StreamOptions,
} from "./events/events.js";
export {
  callbackEventFormat,
  chunkFormat,
  eventFrame,
  eventStreamFormat,
  invokeFormat,
  protocolFormat,
  type StreamFormat,
} from "./events/formats.js";
export { runStreamOf } from "./events/run-stream.js";
export type { Result } from "./execute/execute.js";
export { type EngineOptions, leaseMsOf, RUN_OPTIONS, type RunOptions } from "./host.js";
export { isResume } from "./lending.js";
export { KeyTakenError, type RunKey } from "./idempotency.js";
export { follow, type FollowOptions, join, type JoinOptions, runEvents } from "./readers.js";
export { Reports, type RunEnd } from "./reports.js";
export { actionOf, type Position, positionIn, type RunRequest, STATELESS_KEY, type StoredConfig } from "./request.js";
export { errorFrom, Refusal, runErrorOf } from "./results.js";
export { type Breakpoints, breakpointsIn } from "./state/breakpoints.js";
export type { StateChange } from "./state/caller-writes.js";
export { listsAt } from "./state/conversation.js";
export { endsInOpenCall } from "./state/history.js";
export { isOwnErrorName, type ThreadState, type ThreadStatus } from "./state/status.js";
export type { Interrupt } from "./state/steps.js";
export type { Order } from "./submission.js";
export type { Call, Ticket } from "./submit.js";
export { isWait, WAIT_TASK, type WaitAnswer, withoutWaits } from "./state/waits.js";
export { requireEventName, type SendEventOptions } from "./time/events.js";
export { schedulerOf } from "./time/scheduler.js";
export { type Schedule, ScheduleChangedError, type StoredSchedule } from "./time/schedules.js";
export { ThreadTimer } from "./time/thread-timer.js";
