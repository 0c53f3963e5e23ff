import type { Hono } from "hono";
import { notSupported } from "../http/errors.js";

/** What the SDK can ask for and this server lacks. These come first, or "crons" would be taken for the id of a run. */
const REFUSED: readonly (readonly [what: string, methods: string[], paths: string[]])[] = [
  ["crons", ["GET", "POST", "PATCH", "DELETE"], ["/runs/crons/*", "/threads/:thread/runs/crons"]],
  ["creating assistants", ["POST"], ["/assistants"]],
  ["changing or deleting assistants", ["PATCH", "DELETE"], ["/assistants/:assistant"]],
  ["versions of assistants", ["POST"], ["/assistants/:assistant/versions", "/assistants/:assistant/latest"]],
  ["threads.prune", ["POST"], ["/threads/prune"]],
  ["threads.patchState", ["PATCH"], ["/threads/:thread/state"]],
  ["generative UI", ["GET", "POST"], ["/ui/*"]],
];

export function refusedRoutes(app: Hono): void {
  for (const [what, methods, paths] of REFUSED) {
    app.on(methods, paths, () => {
      throw notSupported(what);
    });
  }
}
