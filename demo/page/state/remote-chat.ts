import type * as api from "../../chat/api.js";
import { Refusal } from "../../chat/refusal.js";
import { readEvents, request } from "./http.js";

type Listener = (event: api.RunEvent) => void;

/** A browser has only six connections to a server, so a tab that is out of sight opens no new stream. */
async function untilVisible(): Promise<void> {
  if (!document.hidden) return;
  await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

async function readRun(response: Response, listener: Listener): Promise<void> {
  if (!(await readEvents(response, listener))) throw new Refusal("unreachable", "The connection was lost.");
}

/** A chat that runs on the server. */
export class RemoteChat implements api.Chat {
  readonly #base: string;

  constructor(base: string) {
    this.#base = base;
  }

  async #json<T>(method: string, path: string, body?: object): Promise<T> {
    return (await request(method, this.#base + path, body)).json() as Promise<T>;
  }

  model(): Promise<string | null> {
    return this.#json("GET", "/model");
  }

  threads(): Promise<api.ThreadSummary[]> {
    return this.#json("GET", "/threads");
  }

  view(id: string, from?: number): Promise<api.ThreadView> {
    return this.#json("GET", from === undefined ? `/threads/${id}` : `/threads/${id}?from=${from}`);
  }

  async watch(id: string, listener: () => void, signal: AbortSignal): Promise<void> {
    // The server ends each watch after a while.
    while (!signal.aborted) {
      await untilVisible();
      await readEvents(await request("GET", `${this.#base}/threads/${id}/changes`, undefined, signal), listener);
    }
  }

  async run(id: string, command: api.Command, listener: Listener, signal: AbortSignal): Promise<void> {
    await readRun(await request("POST", `${this.#base}/threads/${id}/runs`, command, signal), listener);
  }

  async join(id: string, listener: Listener, signal: AbortSignal): Promise<void> {
    await untilVisible();
    await readRun(await request("GET", `${this.#base}/threads/${id}/run`, undefined, signal), listener);
  }

  async stop(id: string, keepReply: boolean): Promise<void> {
    await request("POST", `${this.#base}/threads/${id}/stop?keepReply=${keepReply}`);
  }

  async crash(): Promise<void> {
    await request("POST", `${this.#base}/crash`);
  }

  async rename(id: string, title: string): Promise<void> {
    await request("PATCH", `${this.#base}/threads/${id}`, { title });
  }

  copy(id: string): Promise<string> {
    return this.#json("POST", `/threads/${id}/copy`);
  }

  async export(id: string): Promise<Blob> {
    return (await request("GET", `${this.#base}/threads/${id}/export`)).blob();
  }

  import(file: Blob): Promise<string> {
    return this.#json("POST", "/import", file);
  }

  previewPrune(id: string, keepLast: number): Promise<api.PrunePreview> {
    return this.#json("GET", `/threads/${id}/prune?keepLast=${keepLast}`);
  }

  prune(id: string, keepLast: number): Promise<{ checkpoints: number; bytes: number }> {
    return this.#json("POST", `/threads/${id}/prune`, { keepLast });
  }

  async delete(id: string): Promise<void> {
    await request("DELETE", `${this.#base}/threads/${id}`);
  }
}
