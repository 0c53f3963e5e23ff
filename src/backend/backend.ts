/** A key and its value. Keys are printable ASCII, so every store orders them alike. */
export interface Row {
  readonly key: string;
  readonly value: Uint8Array;
}

/** The keys from `start` up to, but without, `end`. The core never passes an empty or inverted range. */
export interface KeyRange {
  readonly start: string;
  readonly end: string;
}

/** The first `limit` rows of a range, or the last ones, last first, if `reverse` is set. `limit` is at least 1. */
export interface Scan extends KeyRange {
  readonly limit: number;
  readonly reverse?: boolean;
}

export interface ReadRequest {
  readonly keys: readonly string[];
  readonly scans: readonly Scan[];
}

/** One entry for each key and each scan of the request, in its order. */
export interface ReadResult {
  readonly values: readonly (Uint8Array | undefined)[];
  readonly scans: readonly (readonly Row[])[];
}

/** A change, applied in the order of these fields. No key is put twice. */
export interface Commit {
  /** Each key must hold exactly this value, or be absent where the value is `undefined`. */
  readonly expect: readonly { readonly key: string; readonly value: Uint8Array | undefined }[];
  readonly deleteRanges: readonly KeyRange[];
  readonly deletes: readonly string[];
  readonly puts: readonly Row[];
}

/** The core splits values and commits to stay within these. */
export interface BackendLimits {
  /** The size of one value; at least 4,096. Some values hold several ids, so the longest ids need 65,536. */
  readonly valueBytes: number;
  /** The size of the keys and values that one commit puts. */
  readonly batchBytes: number;
  /** The number of puts, deletes and range deletes in one commit; at least 16. */
  readonly batchRows: number;
}

/** Named locks that every user of the store shares, and that end with their holder. */
export interface Locks {
  /**
   * Resolves to the function that releases the lock. Waiters are served in order, and reject when `signal` aborts.
   * Without `wait`, a lock that is taken resolves to `undefined`. `onLost` is called if the lock is later stolen.
   */
  acquire(
    name: string,
    options: { wait: boolean; signal?: AbortSignal; onLost?: () => void },
  ): Promise<(() => void) | undefined>;
  /** Takes the lock from its holder at once, ahead of any waiters. It is needed only where a holder can freeze. */
  steal?(name: string, options: { onLost?: () => void }): Promise<() => void>;
  isHeld(name: string): Promise<boolean>;
}

/**
 * Change notifications for every user of the store, the sender included. A notice is a hint, and may be lost. It can be
 * any string: the core adds the scope to a thread's id, and uses the empty id for the list of threads.
 */
export interface Notices {
  send(threadId: string): void;
  /** Returns the function that stops listening. */
  listen(listener: (threadId: string) => void): () => void;
}

/**
 * An ordered key-value store. It moves bytes and knows nothing of checkpoints.
 *
 * Isolation: a read sees one snapshot, which includes every commit that resolved before the read began. Commits are
 * atomic and serial. The core never changes an array that it passed in or got back, so neither side needs to copy.
 *
 * @example
 * const saver = new EdgeSaver(new MyBackend());
 */
export interface Backend {
  readonly limits: BackendLimits;
  /** Reads keys and ranges in one round trip. */
  read(request: ReadRequest): Promise<ReadResult>;
  /** Resolves to `true` once the store has accepted all of it, or to `false`, changing nothing, if `expect` fails. */
  commit(commit: Commit): Promise<boolean>;
  /**
   * Classifies an error from `read` or `commit`. The core retries a transient (`"passing"`) one, and allows for a commit
   * that took effect before it failed. Without this method every error is permanent. A `CheckpointError` is passed on as it is.
   */
  classify?(error: unknown): "passing" | "full" | "permanent";
  /** Without locks, a run holds its thread through a stored lease. */
  readonly locks?: Locks | undefined;
  /** Without notices, subscribers poll. */
  readonly notices?: Notices | undefined;
  /** Whether each row that is written costs money. A run then stores its streamed events less often. */
  readonly billsWrites?: boolean | undefined;
  /**
   * For a store that allows a request only `limit` calls, and so gets a backend for each request. `used` counts this
   * backend's calls. A server ends its streams before the limit, and their clients open them again.
   */
  readonly quota?: { used: number; readonly limit: number } | undefined;
  /**
   * Calls the listener when the page may be about to unload, so that a run does not record the failures that this
   * causes. Returns the function that stops listening.
   */
  onUnload?(listener: () => void): () => void;
  /**
   * For a store whose commits resolve before they are durable. It resolves once all of them are, and rejects if this
   * process has lost the store. A run waits for it before it reports anything as saved.
   */
  confirm?(): Promise<void>;
  /** Closes connections. A later call opens them again. */
  close?(): Promise<void>;
}
