import { setImmediate } from "node:timers/promises";
import { SQLiteBackend } from "../../../adapters/sqlite/backend.js";
import type { ReadRequest, ReadResult, Commit } from "../../backend/backend.js";

const TURN_MS = 20;

/** node:sqlite is synchronous, so long work would never let Node see Ctrl-C, or a second request. */
export class YieldingBackend extends SQLiteBackend {
  #yieldedAt = performance.now();

  override async read(request: ReadRequest): Promise<ReadResult> {
    await this.#yield();
    return super.read(request);
  }

  override async commit(commit: Commit): Promise<boolean> {
    await this.#yield();
    return super.commit(commit);
  }

  async #yield(): Promise<void> {
    if (performance.now() - this.#yieldedAt < TURN_MS) return;
    await setImmediate();
    this.#yieldedAt = performance.now();
  }
}
