import type { Endpoint } from "../agent/model.js";

/** The bindings, vars and secret of wrangler.toml. */
export interface Env {
  readonly CHATS: DurableObjectNamespace;
  readonly DB: D1Database;
  readonly MODEL_BASE_URL?: string;
  readonly MODEL_NAME?: string;
  readonly MODEL_API_KEY?: string;
}

/** The Worker calls only the endpoint that its owner has set. No request can name another. */
export function endpointOf({ MODEL_BASE_URL, MODEL_NAME, MODEL_API_KEY = "" }: Env): Endpoint | undefined {
  return MODEL_BASE_URL && MODEL_NAME
    ? { baseUrl: MODEL_BASE_URL, model: MODEL_NAME, apiKey: MODEL_API_KEY }
    : undefined;
}
