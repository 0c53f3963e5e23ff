export type { Graph } from "../pregel/index.js";
export type { PortMessage } from "../link/port.js";
export type { Action } from "./access.js";
export type { Connection } from "../link/connection.js";
export type { AgentServerOptions } from "./options.js";
export { type AgentServer, agentServer, type TickOptions } from "./server.js";
