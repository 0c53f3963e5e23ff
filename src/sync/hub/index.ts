// What a server needs to have a hub beside it.

export { NOTICES_HEADER } from "../envelope.js";
export { hubChanges } from "./changes.js";
export { syncServer, withCors } from "./server.js";
