import type { Hono } from "hono";
import type { ServerContext } from "../context.js";

export function classicRoutes(_app: Hono, _server: ServerContext): void {}
