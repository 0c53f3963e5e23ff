export type { MessageTarget } from "../link/port.js";
export { connect, type ConnectOptions } from "./connect.js";
export { keepLive } from "./live/keep-live.js";
export { subscribeThreads } from "./thread-list.js";
