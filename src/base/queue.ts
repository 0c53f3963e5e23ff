/** Decides which waiting jobs run together. Only jobs with the same policy object share a batch. */
export interface BatchPolicy<Job> {
  /** Whether `job` can be added to the batch. */
  joins(batch: readonly Job[], job: Job): boolean;
  /** Whether another job for this batch is likely to follow at once. */
  expectsMore(batch: readonly Job[]): boolean;
  /** Whether a batch that failed with this error wrote nothing, so that its jobs should be tried one by one. */
  retriesAlone(error: unknown): boolean;
}

interface Waiter {
  readonly job: unknown;
  readonly policy: BatchPolicy<unknown>;
  readonly run: (batch: never[]) => Promise<unknown>;
  readonly resolve: (value: never) => void;
  readonly reject: (error: unknown) => void;
}

const ALONE: BatchPolicy<unknown> = { joins: () => false, expectsMore: () => false, retriesAlone: () => false };

/**
 * LangGraph puts a checkpoint some dozens of microtasks after the step's last write. Waiting that long takes
 * microseconds and saves a round trip, where a timer would cost a millisecond or more.
 */
const LINGER_MICROTASKS = 96;

/** Runs the work for each key in order, with group commit: jobs that wait together run as one batch. */
export class Queue {
  readonly #lines = new Map<string, Waiter[]>();

  /** Resolves when the job's batch has run. A batch uses the `run` of its first job. */
  batch<Job, T>(key: string, job: Job, policy: BatchPolicy<Job>, run: (batch: Job[]) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const waiter = { job, policy, run, resolve, reject };
      const line = this.#lines.get(key);
      if (line) line.push(waiter);
      else void this.#serve(key, [waiter]);
    });
  }

  alone<T>(key: string, task: () => Promise<T>): Promise<T> {
    return this.batch(key, undefined, ALONE, task);
  }

  /** Resolves when the work that is now waiting has ended: that of one key, or else all. */
  async drained(key?: string): Promise<void> {
    const keys = key === undefined ? [...this.#lines.keys()] : [key];
    await Promise.all(keys.map((each) => this.alone(each, async () => {})));
  }

  async #serve(key: string, line: Waiter[]): Promise<void> {
    this.#lines.set(key, line);
    for (let first = line[0]; first; first = line[0]) {
      let jobs = nextBatch(line);
      for (let i = 0; i < LINGER_MICROTASKS && jobs.length === line.length && first.policy.expectsMore(jobs); i++) {
        await Promise.resolve();
        if (line.length > jobs.length) jobs = nextBatch(line);
      }
      await runBatch(line.splice(0, jobs.length));
    }
    this.#lines.delete(key);
  }
}

function nextBatch(line: readonly Waiter[]): unknown[] {
  const jobs: unknown[] = [];
  for (const { job, policy } of line) {
    if (jobs.length > 0 && !(policy === line[0]?.policy && policy.joins(jobs, job))) break;
    jobs.push(job);
  }
  return jobs;
}

async function runBatch(waiters: readonly Waiter[]): Promise<void> {
  const { run, policy } = waiters[0] as Waiter;
  try {
    const result = await run(waiters.map(({ job }) => job as never));
    for (const { resolve } of waiters) resolve(result as never);
  } catch (error) {
    if (waiters.length > 1 && policy.retriesAlone(error)) for (const waiter of waiters) await runBatch([waiter]);
    else for (const { reject } of waiters) reject(error);
  }
}
