import { newThreadId } from "langgraph-checkpoint-edge";
import { LIMITS } from "../../api/limits.js";
import type { PrunePreview } from "../../api/prune-preview.js";
import { formatBytes, plural } from "../format.js";
import { type Address, forgetAddress, nameOf } from "./address.js";
import { type Backend, backendAt } from "./backends.js";
import { exclusively } from "./locks.js";
import { outbox } from "./outbox.js";
import { PLACES, type Place } from "./places.js";
import { carryUnsent } from "./unsent.js";
import type { ThreadSummary } from "./use-threads.js";

/** What to tell the visitor after an action, and which thread to show next. */
export interface Outcome {
  readonly notice: string;
  readonly open?: Address | undefined;
  /** The thread that is gone, and in whose place `open` is shown. */
  readonly replaces?: Address | undefined;
}

/** Says what a long action is doing. */
type Tell = (progress: string) => void;

/** Runs an action, and shows its progress and its outcome or error. */
export type Report = (action: (tell: Tell) => Promise<Outcome | void>) => void;

/** Metadata travels with a copy or an import, which is not itself a version that sync has kept. */
const NO_CONFLICT = { conflictOf: null };

export async function importThread(place: Place, file: Blob, tell: Tell): Promise<Outcome & { open: Address }> {
  if (file.size > LIMITS.importBytes) {
    throw new Error(`A thread of over ${LIMITS.importBytes / 2 ** 20} MiB is too large.`);
  }
  tell(`Storing ${formatBytes(file.size)}…`);
  const { request, client } = await backendAt(place);
  const threadId = (await (await request("POST", "import", file)).json()) as string;
  await client.threads.update(threadId, { metadata: NO_CONFLICT, returnMinimal: true });
  return { notice: "Imported.", open: { place, threadId } };
}

/** What can be done to a thread in the list. */
export class ThreadActions {
  readonly #backend: Backend;
  readonly #address: Address;
  readonly #thread: ThreadSummary;

  constructor(place: Place, backend: Backend, thread: ThreadSummary) {
    this.#backend = backend;
    this.#address = { place, threadId: thread.id };
    this.#thread = thread;
  }

  async rename(title: string): Promise<Outcome> {
    await this.#backend.client.threads.update(this.#thread.id, { metadata: { title }, returnMinimal: true });
    return { notice: "Renamed." };
  }

  async copy(tell: Tell): Promise<Outcome> {
    tell("Copying…");
    const { threads } = this.#backend.client;
    const { thread_id: threadId } = await threads.copy(this.#thread.id);
    const metadata = { ...NO_CONFLICT, title: `Copy of ${this.#thread.title}` };
    await threads.update(threadId, { metadata, returnMinimal: true });
    return { notice: "Copied.", open: { ...this.#address, threadId } };
  }

  async export(tell: Tell): Promise<Outcome> {
    tell("Exporting…");
    const file = await this.#file();
    const words = this.#thread.title.slice(0, 50).match(/[\p{L}\p{N}]+/gu);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = `${words?.join("-") ?? "chat"}.thread`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    return { notice: `Exported ${formatBytes(file.size)}.` };
  }

  async previewPrune(keepLast: number): Promise<PrunePreview> {
    return (await this.#request("GET", `prune/${keepLast}`)).json();
  }

  async prune(keepLast: number): Promise<Outcome> {
    const { checkpoints, bytes } = await (await this.#request("POST", `prune/${keepLast}`)).json();
    return { notice: `Pruned ${plural(checkpoints, "checkpoint")}, which freed ${formatBytes(bytes)}.` };
  }

  /** The original goes last, so a failure or a reload on the way loses nothing. No tab sends to it meanwhile. */
  move(target: Place, tell: Tell): Promise<Outcome> {
    const [from, { label }] = [this.#address, PLACES[target]];
    tell(`Moving to ${label}…`);
    return exclusively(nameOf(from), async () => {
      const before = await this.#restingAt();
      if (!before) throw new Error("The thread is at work, or has a reminder to come. Move it after that.");
      const { open } = await importThread(target, await this.#file(), (step) => tell(`Moving to ${label}. ${step}`));
      if ((await this.#restingAt()) !== before) {
        return { notice: "The thread changed while it was being moved, so the original was kept too.", open };
      }
      await this.#backend.client.threads.delete(from.threadId);
      forgetAddress(from);
      carryUnsent(from, open);
      for (const { messageId, text } of outbox.of(from)) {
        outbox.add(open, text, messageId);
        outbox.remove(from, messageId);
      }
      return { notice: `Moved to ${label}.`, open, replaces: from };
    });
  }

  delete(): Promise<Outcome> {
    const address = this.#address;
    return exclusively(nameOf(address), async () => {
      await this.#backend.client.threads.delete(address.threadId);
      // A message that still waits would bring the thread back.
      for (const { messageId } of outbox.of(address)) outbox.remove(address, messageId);
      return { notice: "Deleted.", open: { ...address, threadId: newThreadId() }, replaces: address };
    });
  }

  /** The latest checkpoint, unless a run is under way or still to come. An export has neither. */
  async #restingAt(): Promise<string | undefined> {
    const { runs, threads } = this.#backend.client;
    if ((await runs.list(this.#thread.id, { limit: 200 })).some(({ status }) => /^(pending|running)$/.test(status)))
      return undefined;
    return (await threads.getState(this.#thread.id)).checkpoint.checkpoint_id ?? "empty";
  }

  #request(method: string, action: string): Promise<Response> {
    return this.#backend.request(method, `threads/${this.#thread.id}/${action}`);
  }

  async #file(): Promise<Blob> {
    return (await this.#request("GET", "export")).blob();
  }
}
