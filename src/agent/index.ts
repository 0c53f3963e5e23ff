export type {
  Interrupt,
  JoinOptions,
  RunEvent,
  RunOptions,
  SendEventOptions,
  StateChange,
  StreamOptions,
  ThreadState,
  ThreadStatus,
} from "../engine/index.js";
export { type Graph, type InterruptOptions, type NodeConfig, withConfig } from "../pregel/index.js";
export type { RetryOptions } from "../runs/index.js";
export { interrupt } from "./interrupt.js";
export type { Output, StreamMethod } from "./streams/types.js";
export {
  type DurableThread,
  type DurableThreadOptions,
  durableThread,
  type InvokeConfig,
  type StartedRun,
  type StopOptions,
} from "./thread.js";
export type { Listener, ThreadSnapshot } from "./watcher.js";
export { sleep, waitForEvent } from "./waits.js";
