// Every use of LangGraph's private parts, and every difference between its releases, is behind this door.

export {
  asAnswered,
  type Asked,
  ask,
  countCall,
  findAsked,
  keepQuestion,
  lastTaken,
  ON_INVALID_ANSWER,
  type Pause,
  type Timed,
} from "./ask.js";
export {
  asCallerWrites,
  CALL_RECORD,
  checkpointAfter,
  gotoWrite,
  highestVersion,
  isAtEnd,
  isNodeTaskPath,
  isPulled,
  isTaskResult,
  isTrigger,
  missingNodeMessage,
  missingNodes,
  NO_WRITE,
  nodeOfTaskPath,
  schedulingChannels,
  stateOf,
  type Task,
  tasksAfter,
  updateWrites,
} from "./checkpoints.js";
export { withHandler } from "./callbacks.js";
export { checkContext, middlewareFields, parseInput } from "./checks.js";
export { CLASS_KEY, graphClassOf, isPlainOverwrite } from "./classes.js";
export {
  checkBeforeSteps,
  givenAnswers,
  isReplay,
  isResuming,
  isRunConfig,
  keepFinishedTasks,
  saverKey,
  saverOf,
  takeInputInstead,
  withoutPosition,
} from "./config.js";
export { type NodeConfig, outsideGraph, withConfig } from "./context.js";
export {
  CHECKPOINT_VERSION,
  dueNodes,
  type Edges,
  isNodeChannel,
  learnEdges,
  modernCheckpoint,
  modernWrites,
  nodeChannelsOf,
} from "./foreign-layout.js";
export { interruptIdOf, namespaceIn, type StepTask, tasksOfStep } from "./foreign-tasks.js";
export {
  channelKind,
  fieldNames,
  fingerprintOf,
  graphPathOf,
  graphsIn,
  hasNode,
  inputWrites,
  isInternalChannel,
  type OutputConfig,
  outputKeysOf,
  outputOf,
} from "./graph.js";
export { type Compiled, compiledOf, type Graph } from "./internals.js";
export { once, resultOfSaved, type SavedCall, saveCall } from "./once.js";
export { hasLabelWith, hasTakenAnswer } from "./scratchpad.js";
export { withoutBarrier, withStepBarrier } from "./step-barrier.js";
export type { InterruptOptions } from "./stock-interrupt.js";
export { beforeAgentTools } from "./agent-hook.js";
export { aroundTools, clear, type ToolUse, useOf } from "./tool-hook.js";
export {
  graphNamespace,
  hasAnswers,
  hasOwnTask,
  isInTask,
  lastReplyIn,
  parallelCallId,
  replyOf,
  stepCheckpointId,
  toolCallOfTask,
} from "./tool-task.js";
export { CALLER_TASK, hasWorkLeft, mayHaveSends, triggeredNodes, wasResumedAt } from "./triggers.js";
export {
  asKnownEvent,
  hasUniqueInterruptIds,
  ignoreToolOutputs,
  isToolError,
  TOOL_ERROR_ENDING,
  namespaceOfToken,
} from "./versions.js";
export { watchInput } from "./watch-input.js";
export { watchWrites } from "./watch-writes.js";
export { fieldsOfUpdate, isFieldPair } from "./updates.js";
export { mayHaveField } from "./fields.js";
export { TaskErrors } from "./task-errors.js";
