// The facade of this folder, for the adapter of a platform whose sockets outlast its memory.

export { errorResponse } from "../http/errors.js";
export { readText } from "../http/body.js";
export { userIn } from "../access.js";
export { Host } from "./host.js";
export type { Socket } from "./session.js";
export { Sockets } from "./sockets.js";
