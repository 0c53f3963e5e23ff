import { notSupported } from "../http/errors.js";
import type { AddRoute } from "../router.js";

/** What the SDK can ask for and this server lacks. */
const REFUSED: Readonly<Record<string, readonly Parameters<AddRoute>[0][]>> = {
  "threads.prune": ["POST /threads/prune"],
  "threads.patchState": ["PATCH /threads/:thread/state"],
  "generative UI": ["GET /ui/*", "POST /ui/*"],
};

export function refusedRoutes(route: AddRoute): void {
  for (const [what, routes] of Object.entries(REFUSED)) {
    for (const each of routes) {
      route(each, "open", () => {
        throw notSupported(what);
      });
    }
  }
}
