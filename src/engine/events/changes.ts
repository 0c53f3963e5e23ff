import { hashOf } from "../../codec/data.js";
import { leftOf, noteOf } from "../../runs/index.js";
import type { Head, StoredHead } from "../../threads/index.js";
import type { ThreadContext } from "../context.js";
import type { Engine } from "../engine.js";
import { valuesNow } from "../results.js";
import type { ThreadStatus } from "../state/status.js";
import type { Ending } from "./live.js";
import { captureEvent } from "./stored.js";

/** A thread after something other than a run of this store has changed it: sync, a plain call of the graph, a deletion. */
export interface ThreadChange {
  readonly mode: "change";
  /** The same for every reader that finds this commit. */
  readonly id: string;
  /** The name of the thread's graph. */
  readonly graph: string;
  readonly values: unknown;
  readonly status: ThreadStatus;
}

/** A node that asks twice uses one id for both questions, so their values count too. */
export async function hashOfInterrupts(
  { values }: Pick<ThreadContext, "values">,
  status: ThreadStatus,
): Promise<number> {
  const questions = status.interrupts.map(({ id, value }) => [id, value]);
  return hashOf(await captureEvent(values, questions));
}

export function changeIdOf({ incarnation, commits }: Head): string {
  return `${incarnation}.${commits}`;
}

/** Stays the same through commits that cannot change the state or the status, such as a rename or a prune. */
function versionOf(threadId: string, head: Head | null | undefined): string {
  if (!head) return "";
  const { latest, lastPut, arrived } = head.history;
  const left = leftOf(threadId, head);
  return JSON.stringify([head.incarnation, latest, lastPut, arrived, left?.state, left?.error]);
}

/** What one reader has been shown of a thread, by which it finds the changes that no run has streamed. */
export class ChangeFinder {
  readonly #engine: Engine;
  readonly #threadId: string;
  /** While the head has this version, nothing needs to be read. */
  #version: string | undefined;
  /** Absent while the reader has been shown no checkpoint or error. */
  #signature: string | undefined;
  #incarnation: string | undefined;

  constructor(engine: Engine, threadId: string) {
    this.#engine = engine;
    this.#threadId = threadId;
  }

  /** Notes that the reader has had a run to its end. */
  async shown({ run, head }: Ending, status: ThreadStatus): Promise<void> {
    this.#version = head.commits === run.until ? versionOf(this.#threadId, head) : undefined;
    this.#signature = await this.#signatureOf(run.checkpoint, status);
    this.#incarnation = head.incarnation;
  }

  /** What the reader lacks of a thread that has no unfinished run. */
  async find(head: StoredHead | null): Promise<ThreadChange | undefined> {
    const threadId = this.#threadId;
    if (versionOf(threadId, head) === this.#version || (!head && this.#signature === undefined)) return undefined;
    const { status, graph, context, isBusy, head: now } = await this.#engine.view(threadId, head ?? undefined);
    // A run that has come meanwhile streams its own events.
    if (isBusy || noteOf(threadId, now).count !== noteOf(threadId, head).count) return undefined;
    this.#version = versionOf(threadId, now);
    const signature = await this.#signatureOf(now?.history.latest, status);
    if (signature === this.#signature) return undefined;
    const id = now ? changeIdOf(now) : `${this.#incarnation}.deleted`;
    this.#signature = signature;
    this.#incarnation = now?.incarnation;
    return { mode: "change", id, graph, status, values: await valuesNow(context) };
  }

  /** It leaves out `state`, in which a run and its thread can differ: a run that was closed leaves an idle thread. */
  async #signatureOf(checkpoint: string | undefined, status: ThreadStatus): Promise<string | undefined> {
    if (checkpoint === undefined && !status.error) return undefined;
    const interrupts = await hashOfInterrupts(this.#engine.host.thread(this.#threadId), status);
    return JSON.stringify([checkpoint, interrupts, status.error]);
  }
}
