/** What went wrong, in a form that stays the same between releases. Later ones may add codes. */
export type CheckpointErrorCode =
  | "invalid_argument"
  | "unsupported_value"
  | "unknown_type"
  | "limit_exceeded"
  | "unavailable"
  | "newer_format"
  | "damaged"
  | "wrong_key"
  | "storage_full"
  | "storage_failed"
  | "conflict"
  | "aborted"
  | "thread_exists"
  | "thread_not_found"
  | "invalid_export"
  | "lease_lost"
  | "thread_busy"
  | "unfinished_run"
  | "unknown_interrupt"
  | "offline"
  | "refused"
  | "wrong_hub";

const BRAND: unique symbol = Symbol.for("langgraph-checkpoint-edge:error");

/**
 * The one error that this package throws. Branch on `code`; the message is for people.
 *
 * @example
 * if (error instanceof CheckpointError && error.code === "storage_full") {
 *   await saver.pruneThread(threadId, { keepLast: 10 });
 * }
 */
export class CheckpointError extends Error {
  override readonly name: string = "CheckpointError";
  readonly code: CheckpointErrorCode;
  /** The thread that the failed call was about, if there was one. */
  readonly threadId: string | undefined;

  constructor(code: CheckpointErrorCode, message: string, options: { cause?: unknown; threadId?: string } = {}) {
    super(options.threadId === undefined ? message : `Thread ${quote(options.threadId)}: ${message}`, options);
    this.code = code;
    this.threadId = options.threadId;
  }

  /** @internal */
  get [BRAND](): true {
    return true;
  }

  /** @internal `instanceof` also accepts an error from another copy of this package, such as the CommonJS one. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return this === CheckpointError ? BRAND in Object(value) : super[Symbol.hasInstance](value);
  }
}

/** Quotes an id or key for a message, and cuts it if it is long. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}…` : text);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Adds the thread to an error from a layer that does not know it. */
export function inThread(error: unknown, threadId: string): unknown {
  if (!(error instanceof CheckpointError) || error.threadId !== undefined) return error;
  return new CheckpointError(error.code, error.message, { cause: error.cause, threadId });
}

/** A record that is not as it was written. `verify` collects these by their key. */
export class DamageError extends CheckpointError {
  readonly key: string;
  readonly problem: string;

  constructor(key: string, problem: string, cause?: unknown) {
    super("damaged", `The record ${quote(key)} ${problem}. verify() lists the checkpoints affected.`, { cause });
    this.key = key;
    this.problem = problem;
  }
}

export const MISSING: string = "is missing";

export function invalidArgument(message: string): CheckpointError {
  return new CheckpointError("invalid_argument", message);
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new CheckpointError("aborted", "The call was aborted.", { cause: signal.reason });
}

export function hasCode(error: unknown, ...codes: readonly CheckpointErrorCode[]): error is CheckpointError {
  return error instanceof CheckpointError && codes.includes(error.code);
}

/** Whether the store itself failed, as opposed to a call being refused. */
export function isStoreFailure(error: unknown): boolean {
  return hasCode(error, "storage_failed", "storage_full");
}

/** Resolves to `undefined` where a read finds its record damaged. */
export function unlessDamaged<T>(read: Promise<T>): Promise<T | undefined> {
  return read.catch((error: unknown) => {
    if (error instanceof DamageError) return undefined;
    throw error;
  });
}

/** An error as plain data. */
export function describeError(error: unknown): { name: string; message: string } {
  return { name: error instanceof Error ? error.name : "Error", message: messageOf(error) };
}
