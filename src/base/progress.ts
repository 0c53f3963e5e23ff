import type { OptionNames } from "./arguments.js";
import { invalidArgument, throwIfAborted } from "./errors.js";

/** How far a long operation has come. */
export interface Progress {
  /** Records handled so far; threads for `deleteIdleThreads`, checkpoints for `migrate`. It only grows. */
  readonly done: number;
}

/** What every long operation takes. */
export interface LongOptions {
  /** Stops it between two steps, with the error code `aborted`. */
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((progress: Progress) => void) | undefined;
}

export const LONG_OPTIONS: OptionNames<LongOptions> = { signal: true, onProgress: true };

/** Reports that some more is done, and throws if the operation is to stop. */
export type Tick = (count: number) => void;

export function ticker(options: LongOptions | null): Tick {
  const { signal, onProgress } = options ?? {};
  if (onProgress && typeof onProgress !== "function") throw invalidArgument("onProgress must be a function.");
  throwIfAborted(signal);
  let done = 0;
  return (count) => {
    done += count;
    if (count > 0) onProgress?.({ done });
    throwIfAborted(signal);
  };
}
