export type { Interrupt } from "./answers.js";
export { withConfig } from "./context.js";
export { interrupt } from "./interrupt.js";
export type { RetryOptions } from "../runs/retry.js";
export type { ThreadState, ThreadStatus } from "./run-state.js";
export { type DurableThread, type DurableThreadOptions, durableThread } from "./thread.js";
export type { ThreadSnapshot } from "./watcher.js";
