export { AgentObject, type AgentObjectOptions } from "./agent-object.js";
export { forward } from "./forward.js";
