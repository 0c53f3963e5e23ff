import type { Hono } from "hono";
import type { ServerContext } from "../context.js";

export function protocolRoutes(_app: Hono, _server: ServerContext): void {}
