export { type ChatRequest, type ChatTransport, chatTransport, type ChatTransportOptions } from "./transport.js";
export type { AttachedChat } from "./view.js";
