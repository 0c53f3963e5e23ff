import { DurableObject } from "cloudflare:workers";
import { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { syncServer } from "langgraph-checkpoint-edge/sync";
import type { Env } from "./env.js";

/** The hub of one visitor's browsers, and the list of those that may use it. It sees only hashes of their secrets. */
export class SyncObject extends DurableObject<Env> {
  readonly #hub = syncServer(new DurableObjectSaver(this.ctx.storage));
  readonly #kv = this.ctx.storage.kv;

  override fetch(request: Request): Promise<Response> {
    return this.#hub.fetch(request);
  }

  hasDevice(device: string): boolean {
    return this.#kv.get(`device ${device}`) !== undefined;
  }

  addDevice(device: string): void {
    this.#kv.put(`device ${device}`, Date.now());
  }

  /** There is one link at a time, so a new one revokes the last. */
  setLink(link: string, seconds: number): void {
    this.#kv.put("link", { link, expiresAt: Date.now() + 1000 * seconds });
  }

  /** Adds a device if the link is the current one, and uses the link up. */
  redeem(link: string, device: string): boolean {
    const current = this.#kv.get<{ link: string; expiresAt: number }>("link");
    if (current?.link !== link || Date.now() > current.expiresAt) return false;
    this.#kv.delete("link");
    this.addDevice(device);
    return true;
  }
}
