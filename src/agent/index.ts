export type { Interrupt } from "./answers.js";
export { interrupt, withConfig } from "./context.js";
export type { RetryOptions } from "./retry.js";
export type { ThreadState, ThreadStatus } from "./situation.js";
export { type DurableThread, type DurableThreadOptions, durableThread } from "./thread.js";
export type { ThreadSnapshot } from "./watcher.js";
