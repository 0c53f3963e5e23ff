import type { OptionName, Options } from "./options.js";
import type { Progress } from "./progress.js";
import type { Stores } from "./stores.js";

/** One call of a command. */
export interface Call {
  /** As many as the command requires, and perhaps its optional one. */
  readonly operands: readonly [string, ...string[]];
  readonly options: Options;
  readonly stores: Stores;
  readonly progress: Progress;
  readonly signal: AbortSignal;
  /** Prints the result: as JSON if that was asked for, and otherwise as these lines. */
  readonly print: (json: unknown, lines: () => readonly string[]) => void;
  /** Tells a person something, on standard error. With an exit code, the command goes on but ends with that. */
  readonly warn: (message: string, exitCode?: number) => void;
}

export interface Command {
  /** An optional one is in brackets. */
  readonly operands: readonly string[];
  readonly summary: string;
  readonly details: string;
  readonly options: readonly OptionName[];
  /** Whether it covers all scopes unless it is given one. */
  readonly coversAllScopes?: boolean;
  run(call: Call): Promise<void>;
}
