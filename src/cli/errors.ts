/** What the process ends with. 130 is a shell's own code for Ctrl-C. */
export const EXIT = { ok: 0, failed: 1, usage: 2, damaged: 3, interrupted: 130 } as const;

/** A failure whose message says all that a user needs. */
export class CommandError extends Error {
  readonly exitCode: number;

  constructor(message: string, options: { exitCode?: number; cause?: unknown } = {}) {
    super(message, options);
    this.exitCode = options.exitCode ?? EXIT.failed;
  }
}

export function usageError(message: string): CommandError {
  return new CommandError(message, { exitCode: EXIT.usage });
}
