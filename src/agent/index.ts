export { interrupt, withConfig } from "./context.js";
export type { ThreadStatus } from "./situation.js";
export { type DurableThread, type DurableThreadOptions, durableThread } from "./thread.js";
export type { ThreadSnapshot } from "./watcher.js";
