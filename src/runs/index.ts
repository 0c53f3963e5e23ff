// The facade of this folder: the run record and its state machine, the hold on a thread, and the event log.

export { sameHead, tryLock } from "./backend-lock.js";
export { changeRuns, RunChange } from "./change.js";
export { forgetRuns } from "./forget.js";
export { Hold, type SharedCommit } from "./hold.js";
export { LogAppender, type SegmentStart } from "./log/appender.js";
export { type BaseFields, DeltaDecoder, UNAVAILABLE } from "./log/delta.js";
export { type Batch, deleteLogs, readBatches } from "./log/rows.js";
export { deleteLogLater, flushNotice, logTiming } from "./log/timing.js";
export { ABANDONED_MS, isPerRequest, listenNearby, queriesLeft, tellNearby, tellOfCommits } from "./nearby.js";
export { hasUnfinished, isUnfinished, type LastRun, type Left, leftOf, type Note, noteOf } from "./note.js";
export type { OldNote } from "./old-note.js";
export {
  arrivedLease,
  hasInput,
  type IdleRuns,
  parsePortable,
  type PortableRun,
  portableToWire,
  readIdleRuns,
} from "./portable.js";
export { type ReadOptions, readPlan, readRun, readThread, runsIn, type StoredThread } from "./read.js";
export {
  addReport,
  amendReport,
  deleteReport,
  listReports,
  readReport,
  reportEndRow,
  reportRow,
  type StoredReport,
} from "./reports.js";
export { isRefusedContent, schemaErrorIn, type RetryOptions, type RetryPolicy, retryPolicy } from "./retry.js";
export { OLD_LIST, PRUNED_MESSAGE, readRows, type StoredRun } from "./rows.js";
export { type Cancel, crashesAt, type NewRun, type Outcome, type Run, type RunError, type Strategy } from "./run.js";
export {
  activeThreads,
  type AlarmClaims,
  isSwept,
  type RunSupervisor,
  supervised,
  type SupervisedLocks,
  SupervisorState,
} from "./supervision.js";
export { dueEntries, type DueEntry, earliest, isDue, isResting, needsWork, nextLook, retryTime } from "./time/due.js";
export { addReceipt } from "./time/receipts.js";
export { addEvent, eventsNamed, returnEvents, type SentEvent, useEvents, unusedEventNames } from "./time/inbox.js";
export { movesPerCommit } from "./time/rows.js";
export {
  holdSchedules,
  listSchedules,
  planSchedule,
  releaseSchedules,
  type Schedule,
  type ScheduleChange,
  ScheduleChangedError,
  type StoredSchedule,
  storeSchedule,
} from "./time/schedules.js";
export { readRunState, transplantRuns } from "./transplant.js";
export { idlePollMs, localHolds, perSaver, watchHead } from "./watch.js";
