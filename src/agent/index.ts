export type { RunEvent } from "./background/events.js";
export { withConfig } from "./context.js";
export { interrupt } from "./interrupt.js";
export type { Interrupt } from "./state/steps.js";
export type { RetryOptions } from "../runs/retry.js";
export type { ThreadState, ThreadStatus } from "./state/run-state.js";
export { type DurableThread, type DurableThreadOptions, durableThread } from "./thread.js";
export type { ThreadSnapshot } from "./watcher.js";
