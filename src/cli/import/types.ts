export interface ImportOptions {
  /** Only this thread of the source. */
  readonly threadId: string | undefined;
  readonly signal: AbortSignal;
  /** In any unit. `total` is absent while it is unknown. */
  readonly onProgress: (done: number, total?: number) => void;
}

export interface Imported {
  /** What the source turned out to be, as a phrase for people. */
  readonly format: string;
  /** What the source has, apart from threads that failed or stay deleted. */
  readonly threads: number;
  readonly checkpoints: number;
  /** What the target has gained by this call. */
  readonly addedThreads: number;
  readonly addedCheckpoints: number;
  /** The threads that did not come in. All others did. */
  readonly failed: readonly { readonly threadId: string; readonly reason: string }[];
  /** What a user should know about the result, one sentence each. */
  readonly notes: readonly string[];
}
