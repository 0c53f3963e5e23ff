import type { AddRoute } from "../router.js";

const FLAGS = { assistants: true, crons: true, langsmith: false, stream_lifecycle: true };

export function infoRoutes(route: AddRoute, flags: object): void {
  route("GET /ok", "open", () => Response.json({ ok: true }));
  route("GET /info", "open", () => Response.json({ context: "js", flags: { ...FLAGS, ...flags } }));
}
