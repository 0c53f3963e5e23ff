import { quote } from "../../base/errors.js";
import type { Imported } from "./types.js";

/** Each is said once, with the threads that it is about. */
const NOTES = {
  deleted:
    "A thread that you deleted from the target after an earlier import was not brought back. Name it to get it again",
  pruned:
    "A thread that you pruned in the target stays pruned. For its whole history, import into another file or scope",
  renamed: 'A thread whose id is a number, which SqliteSaver stores as "42.0", now has the id "42"',
  unknownTask:
    "An unfinished step has a task that only its graph could identify, such as one of the functional API, " +
    "so that task runs again when the thread is resumed",
  oldEdges:
    "An early LangGraph did not record where a plain edge leads, so a run that had stopped at one " +
    "which its thread had never taken reaches the next node only with Command({ goto })",
} as const;

export type Note = keyof typeof NOTES;

type Held = readonly [before: number | undefined, after: number | undefined];

const THREADS_NAMED = 3;

/** Adds up what an import has done. */
export class Report {
  readonly #failed: { threadId: string; reason: string }[] = [];
  readonly #noted = new Map<Note, string[]>();
  #threads = 0;
  #checkpoints = 0;
  #addedThreads = 0;
  #addedCheckpoints = 0;

  /** `before` and `after` are the checkpoints that the target has of the thread, if it has that at all. */
  add(threadId: string, checkpoints: number, [before, after]: Held, given: readonly Note[]): void {
    const notes: readonly Note[] =
      after === undefined ? ["deleted"] : after < checkpoints ? [...given, "pruned"] : given;
    for (const note of notes) {
      if (!this.#noted.has(note)) this.#noted.set(note, []);
      this.#noted.get(note)?.push(threadId);
    }
    if (after === undefined) return;
    this.#addedThreads += Number(before === undefined);
    this.#addedCheckpoints += Math.max(0, after - (before ?? 0));
    this.#threads++;
    this.#checkpoints += checkpoints;
  }

  fail(threadId: string, reason: string): void {
    this.#failed.push({ threadId, reason });
  }

  /** `notes` are about the source as a whole. */
  result(format: string, notes: readonly string[] = []): Imported {
    const aboutThreads = [...this.#noted].map(([note, ids]) => {
      const more = ids.length > THREADS_NAMED ? ` and ${ids.length - THREADS_NAMED} more` : "";
      return `${NOTES[note]}: ${ids.slice(0, THREADS_NAMED).map(quote).join(", ")}${more}.`;
    });
    return {
      format,
      threads: this.#threads,
      checkpoints: this.#checkpoints,
      addedThreads: this.#addedThreads,
      addedCheckpoints: this.#addedCheckpoints,
      failed: this.#failed,
      notes: [...notes, ...aboutThreads],
    };
  }
}
