interface Waiter<Job> {
  /** Jobs can be joined; a task runs alone. */
  readonly work: { readonly job: Job } | { readonly task: () => Promise<unknown> };
  readonly resolve: (value: unknown) => void;
  readonly reject: (error: unknown) => void;
}

export interface QueueOptions<Job> {
  /** Whether `job` can go into one batch with those before it. */
  joins(batch: readonly Job[], job: Job): boolean;
  /** Whether a job that joins this batch is likely to follow at once. */
  expectsMore(batch: readonly Job[]): boolean;
  run(key: string, batch: readonly Job[]): Promise<void>;
  /** Whether a batch that failed with this error wrote nothing, and may have failed for just one of its jobs. */
  splits(error: unknown): boolean;
}

/**
 * LangGraph puts a checkpoint some dozens of microtasks after the step's last write. Waiting that long takes
 * microseconds and saves a round trip, where a timer would cost a millisecond or more.
 */
const LINGER_MICROTASKS = 96;

/** Runs the work for each key in order, and joins the jobs that wait together. None resolves before its batch. */
export class Queue<Job> {
  readonly #options: QueueOptions<Job>;
  readonly #lines = new Map<string, Waiter<Job>[]>();

  constructor(options: QueueOptions<Job>) {
    this.#options = options;
  }

  push(key: string, job: Job): Promise<void> {
    return this.#enter(key, { job }) as Promise<void>;
  }

  alone<T>(key: string, task: () => Promise<T>): Promise<T> {
    return this.#enter(key, { task }) as Promise<T>;
  }

  /** Resolves when all the work that is waiting now has ended. */
  async drained(): Promise<void> {
    await Promise.all([...this.#lines.keys()].map((key) => this.alone(key, async () => {})));
  }

  #enter(key: string, work: Waiter<Job>["work"]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const line = this.#lines.get(key);
      if (line) line.push({ work, resolve, reject });
      else void this.#serve(key, [{ work, resolve, reject }]);
    });
  }

  async #serve(key: string, line: Waiter<Job>[]): Promise<void> {
    this.#lines.set(key, line);
    for (let first = line[0]; first; first = line[0]) {
      if ("task" in first.work) {
        line.shift();
        await first.work.task().then(first.resolve, first.reject);
        continue;
      }
      let batch = this.#batchOf(line);
      for (let i = 0; i < LINGER_MICROTASKS && batch.length === line.length && this.#options.expectsMore(batch); i++) {
        await Promise.resolve();
        if (line.length > batch.length) batch = this.#batchOf(line);
      }
      await this.#run(key, batch, line.splice(0, batch.length));
    }
    this.#lines.delete(key);
  }

  #batchOf(line: readonly Waiter<Job>[]): Job[] {
    const batch: Job[] = [];
    for (const { work } of line) {
      if (!("job" in work) || (batch.length > 0 && !this.#options.joins(batch, work.job))) break;
      batch.push(work.job);
    }
    return batch;
  }

  async #run(key: string, batch: readonly Job[], waiters: readonly Waiter<Job>[]): Promise<void> {
    try {
      await this.#options.run(key, batch);
      for (const { resolve } of waiters) resolve(undefined);
    } catch (error) {
      if (batch.length > 1 && this.#options.splits(error)) {
        for (const [i, job] of batch.entries()) await this.#run(key, [job], waiters.slice(i, i + 1));
      } else {
        for (const { reject } of waiters) reject(error);
      }
    }
  }
}
