import { newThreadId } from "langgraph-checkpoint-edge";
import { LIMITS, type ThreadSummary } from "../../chat/api.js";
import { formatBytes, plural } from "../format.js";
import { type Address, moveLockOf, recordMove } from "./address.js";
import { Conversation } from "./conversation.js";
import { outbox } from "./outbox.js";
import { chatAt, PLACES, type Place } from "./places.js";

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

export async function importThread(place: Place, file: Blob, tell: Tell): Promise<Outcome & { open: Address }> {
  if (file.size > LIMITS.importBytes) {
    throw new Error(`A thread of over ${LIMITS.importBytes / 2 ** 20} MiB is too large.`);
  }
  tell(`Storing ${formatBytes(file.size)}…`);
  return { notice: "Imported.", open: { place, threadId: await (await chatAt(place)).import(file) } };
}

function fileNameOf({ title }: ThreadSummary): string {
  const words = title.slice(0, 50).match(/[\p{L}\p{N}]+/gu);
  return `${words?.join("-") ?? "chat"}.thread`;
}

/** What can be done to a thread in the list. */
export class ThreadActions {
  readonly #address: Address;
  readonly #thread: ThreadSummary;
  readonly #conversation: Conversation;

  constructor(place: Place, thread: ThreadSummary) {
    this.#address = { place, threadId: thread.id };
    this.#thread = thread;
    this.#conversation = Conversation.at(this.#address);
  }

  get isMoving(): boolean {
    return this.#conversation.getState().moving === true;
  }

  async rename(title: string): Promise<Outcome> {
    await (await chatAt(this.#address.place)).rename(this.#thread.id, title);
    return { notice: "Renamed." };
  }

  async copy(tell: Tell): Promise<Outcome> {
    tell("Copying…");
    const { place, threadId } = this.#address;
    return { notice: "Copied.", open: { place, threadId: await (await chatAt(place)).copy(threadId) } };
  }

  async export(tell: Tell): Promise<Outcome> {
    tell("Exporting…");
    const file = await (await chatAt(this.#address.place)).export(this.#thread.id);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = fileNameOf(this.#thread);
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    return { notice: `Exported ${formatBytes(file.size)}.` };
  }

  async prune(keepLast: number): Promise<Outcome> {
    const { checkpoints, bytes } = await (await chatAt(this.#address.place)).prune(this.#thread.id, keepLast);
    return { notice: `Pruned ${plural(checkpoints, "checkpoint")}, which freed ${formatBytes(bytes)}.` };
  }

  async move(target: Place, tell: Tell): Promise<Outcome> {
    const move = async (lock: unknown): Promise<Outcome> => {
      if (!lock) throw new Error("Another tab is moving this thread.");
      this.#conversation.setMoving(true);
      const moving = `Moving to ${PLACES[target].label}.`;
      return this.#move(target, (step) => tell(`${moving} ${step}`)).finally(() => this.#conversation.setMoving(false));
    };
    return navigator.locks?.request(moveLockOf(this.#address), { ifAvailable: true }, move) ?? move(true);
  }

  /** The original goes last, so a failure or a reload on the way loses nothing. */
  async #move(target: Place, tell: Tell): Promise<Outcome> {
    const from = this.#address;
    const hadMessages = outbox.of(from).length > 0;
    tell("Reading the thread…");
    const source = await chatAt(from.place);
    const before = await source.view(from.threadId);
    if (before.state === "running" || hadMessages) {
      throw new Error("The thread is still at work. Let it finish, or stop it, and then move it.");
    }
    const { open } = await importThread(target, await source.export(from.threadId), tell);
    const after = await source.view(from.threadId);
    if (after.checkpointId !== before.checkpointId || after.state === "running") {
      return { notice: "The thread changed while it was being moved, so the original was kept too.", open };
    }
    tell("Removing the original…");
    await source.delete(from.threadId);
    recordMove(from, open);
    for (const { messageId, text } of outbox.of(from)) {
      outbox.add(open, text, messageId);
      outbox.remove(from, messageId);
    }
    return { notice: `Moved to ${PLACES[target].label}.`, open, replaces: from };
  }

  async delete(): Promise<Outcome> {
    const { place, threadId } = this.#address;
    // A message that still waits would bring the thread back.
    const waiting = outbox.of(this.#address);
    for (const { messageId } of waiting) outbox.remove(this.#address, messageId);
    await (await chatAt(place)).delete(threadId).catch((error: unknown) => {
      for (const { messageId, text } of waiting) outbox.add(this.#address, text, messageId);
      throw error;
    });
    return { notice: "Deleted.", open: { place, threadId: newThreadId() }, replaces: this.#address };
  }
}
