export type { AgentServerOptions } from "./options.js";
export { type AgentServer, agentServer } from "./server.js";
