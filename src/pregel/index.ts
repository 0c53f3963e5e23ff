// Every use of LangGraph's private parts, and every difference between its releases, is behind this door.

export { ask, hasOwnTask, isInTask, ON_INVALID_ANSWER, parallelCallId } from "./ask.js";
export {
  asCallerWrites,
  CALLER_TASK,
  checkpointAfter,
  gotoWrite,
  highestVersion,
  isAtEnd,
  isNodeTaskPath,
  isPulled,
  isTaskResult,
  isTrigger,
  holdsUnusedInput,
  missingNodes,
  NO_WRITE,
  nodeOfTaskPath,
  schedulingChannels,
  stateOf,
  type Task,
  tasksAfter,
  updateWrites,
} from "./checkpoints.js";
export { checkContext, parseInput } from "./checks.js";
export { CLASS_KEY, graphClassOf, isPlainOverwrite } from "./classes.js";
export {
  checkBeforeSteps,
  isReplay,
  isResuming,
  isRunConfig,
  saverKey,
  takeInputInstead,
  withoutPosition,
} from "./config.js";
export { type NodeConfig, outsideGraph, withConfig } from "./context.js";
export {
  channelKind,
  fieldNames,
  fingerprintOf,
  graphPathOf,
  graphsIn,
  hasNode,
  inputWrites,
  isInternalChannel,
  outputOf,
} from "./graph.js";
export { type Compiled, compiledOf, type Graph } from "./internals.js";
export { once } from "./once.js";
export { withStepBarrier } from "./step-barrier.js";
export type { InterruptOptions } from "./stock-interrupt.js";
export { asKnownEvent, hasUniqueInterruptIds, ignoreToolOutputs, namespaceOfToken } from "./versions.js";
