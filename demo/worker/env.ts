import type { Endpoint } from "../agent/model.js";
import type { SyncObject } from "./sync-object.js";

/** The bindings, vars and secret of wrangler.toml. */
export interface Env {
  readonly CHATS: DurableObjectNamespace;
  readonly HUBS: DurableObjectNamespace<SyncObject>;
  readonly DB: D1Database;
  readonly MODEL_BASE_URL?: string;
  readonly MODEL_NAME?: string;
  readonly MODEL_API_KEY?: string;
  readonly MODEL_TIMEOUT_SECONDS?: string;
  /** How long a link that adds a device is valid. */
  readonly LINK_SECONDS?: string;
}

/** The Worker calls only the endpoint that its owner has set. No request can name another. */
export function endpointOf(env: Env): Endpoint | undefined {
  const { MODEL_BASE_URL: baseUrl, MODEL_NAME: model, MODEL_API_KEY: apiKey = "" } = env;
  return baseUrl && model ? { baseUrl, model, apiKey, timeoutSeconds: Number(env.MODEL_TIMEOUT_SECONDS) } : undefined;
}
