import type { AgentServer, AgentServerOptions } from "langgraph-checkpoint-edge/server";
import { LIMITS } from "./limits.js";

/** The options of the agent's server, in any place. */
export function serverOptions(place: string, server: () => AgentServer) {
  return {
    basePath: `/api/${place}/agent`,
    maxBodyBytes: LIMITS.jsonBytes,
    // A cron would go on spending the owner's key after its visitor has left. The page needs neither of these.
    authorize: ({ action }) => action !== "cron.write" && action !== "assistant.write",
    // A tool sets a reminder through the server that runs it.
    context: () => ({ connection: server().connection }),
    errorMessage: ({ name, message }) => (name === "ReplyError" ? message : undefined),
    // The visitor is shown such an error, and its cause may quote the model's key.
    onError(error) {
      if (Object(error).name !== "ReplyError") console.error(error);
    },
    // A visitor is waiting, so a long Retry-After fails the run, which can be resumed later.
    retry: { maxAttempts: 4, maxRetryAfterMs: 10_000 },
    // Visitors are invited to crash a step again and again, which must not pass for a crash loop.
    maxRecoveries: 100,
    // On D1, a dead run counts as alive for this long. The other stores have locks, and know at once.
    leaseMs: 4000,
  } satisfies AgentServerOptions;
}
