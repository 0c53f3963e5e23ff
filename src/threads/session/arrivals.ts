const MAX_PER_THREAD = 256;
/** Room for several thousand checkpoints. */
const MAX_CHARACTERS = 512 * 1024;

/**
 * Detects that sync has changed a thread under a run. For each checkpoint that the saver has recently read or put, it
 * keeps the thread's last synced version at that time. It is not in `ThreadCache`, which a large pull can evict.
 */
export class Arrivals {
  readonly #threads = new Map<string, Map<string, string | undefined>>();
  #characters = 0;

  /** Notes that a run may go on from this checkpoint. */
  note(threadId: string, address: string, arrived: string | undefined): void {
    const marks = this.#threads.get(threadId) ?? new Map<string, string | undefined>();
    this.#threads.delete(threadId);
    this.#threads.set(threadId, marks);
    this.#remove(threadId, address);
    marks.set(address, arrived);
    this.#characters += threadId.length + address.length;
    if (marks.size > MAX_PER_THREAD) this.#remove(threadId, marks.keys().next().value as string);
    for (const oldest of this.#threads.keys()) {
      if (this.#characters <= MAX_CHARACTERS || oldest === threadId) break;
      this.forget(oldest);
    }
  }

  /** Whether sync has brought something else since this checkpoint was noted. */
  isOvertaken(threadId: string, address: string, arrived: string | undefined): boolean {
    const marks = this.#threads.get(threadId);
    return marks?.has(address) === true && marks.get(address) !== arrived;
  }

  forget(threadId: string): void {
    for (const address of this.#threads.get(threadId)?.keys() ?? []) this.#remove(threadId, address);
    this.#threads.delete(threadId);
  }

  #remove(threadId: string, address: string): void {
    if (this.#threads.get(threadId)?.delete(address)) this.#characters -= threadId.length + address.length;
  }
}
