import { AgentObject } from "langgraph-checkpoint-edge/cloudflare";
import type { DurableObjectSaver } from "langgraph-checkpoint-edge/durable-object";
import { createGraph } from "../agent/graph.js";
import type { Env } from "./env.js";

/** The hub of one visitor's browsers, and the list of those that may use it. It sees only hashes of their secrets. */
export class SyncObject extends AgentObject<Env> {
  override readonly options = { basePath: "/api/hub", sync: true };
  readonly #kv = this.ctx.storage.kv;

  /** The Worker passes on only the hub's requests, so this graph never runs here. */
  graphs(saver: DurableObjectSaver) {
    return { agent: createGraph(saver, () => undefined) };
  }

  hasDevice(device: string): boolean {
    return this.#kv.get(`device ${device}`) !== undefined;
  }

  addDevice(device: string): void {
    this.#kv.put(`device ${device}`, Date.now());
  }

  devices(): { id: string; addedAt: number }[] {
    const entries = [...this.#kv.list<number>({ prefix: "device " })];
    return entries
      .map(([key, addedAt]) => ({ id: key.slice("device ".length), addedAt }))
      .sort((a, b) => a.addedAt - b.addedAt);
  }

  removeDevice(device: string): void {
    this.#kv.delete(`device ${device}`);
    // The device may have made the link, and has a socket. The others open theirs again.
    this.#kv.delete("link");
    for (const socket of this.ctx.getWebSockets()) socket.close(1012, "A device was removed.");
  }

  /** The hash of the link that can be used now. */
  openLink(): string | undefined {
    const current = this.#kv.get<{ link: string; expiresAt: number }>("link");
    return current && Date.now() <= current.expiresAt ? current.link : undefined;
  }

  /** There is one link at a time, so a new one revokes the last. */
  setLink(link: string, seconds: number): void {
    this.#kv.put("link", { link, expiresAt: Date.now() + 1000 * seconds });
  }

  /** Adds a device if the link is the current one, and uses the link up. */
  redeem(link: string, device: string): boolean {
    if (this.openLink() !== link) return false;
    this.#kv.delete("link");
    this.addDevice(device);
    return true;
  }
}
