export type { MessageTarget } from "../link/port.js";
export { connect, type ConnectOptions } from "./connect.js";
