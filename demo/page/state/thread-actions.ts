import { newThreadId } from "langgraph-checkpoint-edge";
import { LIMITS, type ThreadSummary } from "../../chat/api.js";
import { formatBytes, plural } from "../format.js";
import type { Address } from "./address.js";
import { Conversation } from "./conversation.js";
import { chatAt, PLACES, type Place } from "./places.js";

/** What to tell the visitor after an action, and which thread to show next. */
export interface Outcome {
  readonly notice: string;
  readonly open?: Address | undefined;
}

export async function importThread(place: Place, file: Blob): Promise<Outcome> {
  if (file.size > LIMITS.importBytes) {
    throw new Error(`A thread of over ${LIMITS.importBytes / 2 ** 20} MiB is too large.`);
  }
  return { notice: "Imported.", open: { place, threadId: await (await chatAt(place)).import(file) } };
}

function fileNameOf({ title }: ThreadSummary): string {
  const words = title.slice(0, 50).match(/[\p{L}\p{N}]+/gu);
  return `${words?.join("-") ?? "chat"}.thread`;
}

/** What can be done to a thread in the list. */
export class ThreadActions {
  readonly #place: Place;
  readonly #thread: ThreadSummary;
  readonly #isOpen: boolean;

  constructor(open: Address, thread: ThreadSummary) {
    this.#place = open.place;
    this.#thread = thread;
    this.#isOpen = open.threadId === thread.id;
  }

  async rename(title: string): Promise<Outcome> {
    await (await chatAt(this.#place)).rename(this.#thread.id, title);
    return { notice: "Renamed." };
  }

  async copy(): Promise<Outcome> {
    const threadId = await (await chatAt(this.#place)).copy(this.#thread.id);
    return { notice: "Copied.", open: { place: this.#place, threadId } };
  }

  async export(): Promise<Outcome> {
    const file = await (await chatAt(this.#place)).export(this.#thread.id);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = fileNameOf(this.#thread);
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    return { notice: `Exported ${formatBytes(file.size)}.` };
  }

  async prune(keepLast: number): Promise<Outcome> {
    const { checkpoints, bytes } = await (await chatAt(this.#place)).prune(this.#thread.id, keepLast);
    return { notice: `Pruned ${plural(checkpoints, "checkpoint")}, which freed ${formatBytes(bytes)}.` };
  }

  /** The original goes last, so a failure or a reload on the way loses nothing. */
  async move(target: Place): Promise<Outcome> {
    const { id } = this.#thread;
    const source = await chatAt(this.#place);
    const before = await source.view(id);
    if (before.state === "running" || this.#conversation().getState().outgoing.length > 0) {
      throw new Error("The thread is still at work. Let it finish, or stop it, and then move it.");
    }
    const { open } = await importThread(target, await source.export(id));
    if ((await source.view(id)).checkpointId !== before.checkpointId) {
      return { notice: "The thread changed while it was being moved, so the original was kept too.", open };
    }
    await source.delete(id);
    return { notice: `Moved to ${PLACES[target].label}.`, open };
  }

  async delete(): Promise<Outcome> {
    // A message that still waits would bring the thread back.
    const conversation = this.#conversation();
    for (const { messageId } of conversation.getState().outgoing.toReversed()) conversation.withdraw(messageId);
    await (await chatAt(this.#place)).delete(this.#thread.id);
    return { notice: "Deleted.", open: this.#isOpen ? { place: this.#place, threadId: newThreadId() } : undefined };
  }

  #conversation(): Conversation {
    return Conversation.at({ place: this.#place, threadId: this.#thread.id });
  }
}
