import type { CheckpointError } from "../../base/errors.js";
import type { SaverCore } from "../../langgraph/core.js";
import type { ClaimOutcome, StepRequest } from "../../threads/index.js";
import type { Send } from "./identity.js";

/** Both sides had gone on. The hub's version kept the id, and this device's is now the thread `copyId`. */
export interface SyncConflict {
  readonly threadId: string;
  readonly copyId: string;
}

/** A thread or an item that could not sync. It holds up no other, and the next pass tries it again. */
export interface SyncFailure {
  /** For an item it is `undefined`, and the error's message names the item. */
  readonly threadId: string | undefined;
  readonly error: CheckpointError;
}

/** How many threads and items a pass has dealt with, of those that it has found so far. */
export interface SyncProgress {
  readonly done: number;
  readonly total: number;
}

export interface PassResult {
  /** The threads that changed on the hub, deletions included. */
  readonly pushed: string[];
  /** The threads that changed on this device, deletions included. */
  readonly pulled: string[];
  readonly conflicts: SyncConflict[];
  readonly failed: SyncFailure[];
}

export interface PassOptions {
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((progress: SyncProgress) => void) | undefined;
  /** Hears of each conflict as soon as it is stored, so also of those in a pass that then fails. */
  readonly onConflict?: ((conflict: SyncConflict) => void) | undefined;
}

/** What an exchange needs of its pass. */
export interface PassContext extends Omit<PassOptions, "onProgress"> {
  readonly core: SaverCore;
  readonly hubId: string;
  readonly send: Send;
  readonly pushed: Set<string>;
  readonly pulled: Set<string>;
  /** A turn may have stored items, so these go first. An item that the hub refuses does not hold the turn back. */
  readonly items: {
    /** Sends those that have changed here. */
    send(): Promise<void>;
    /** Reads the feed again, and takes those that it lists. */
    fetch(): Promise<void>;
  };
}

/** How to reach the hub. */
export interface HubOptions {
  /** Where the application serves `syncServer`. */
  readonly url: string | URL;
  /** The hub's id for the user whose data this is. Another user's hub refuses it. Default: the saver's `scope`, if any. */
  readonly user?: string | undefined;
  /** Is given every request, so the client then polls. Default: the global `fetch`. */
  readonly fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /** Sent with every request. A function is called for each, so that it can renew a token. */
  readonly headers?:
    | Record<string, string>
    | (() => Record<string, string> | Promise<Record<string, string>>)
    | undefined;
  /** How long a request may take until its reply begins, or wait for more of that reply. Default: 60,000. */
  readonly timeoutMs?: number | undefined;
}

/** A device's side of sync. */
export interface Replica {
  /**
   * Runs one pass. Passes may overlap, in one process or several, but then repeat each other's work.
   *
   * It rejects if no thread can sync. The code is `offline` if the hub gave no reply, `refused` if the reply was an
   * HTTP error (a `RefusedError`, with its `status`), `wrong_hub` if it came from another hub, `aborted` after the
   * signal, and otherwise that of the local store.
   */
  pass(options: PassOptions): Promise<PassResult>;
  /** A pass over the items and one thread, which soon gives up on a silent hub. */
  catchUp(threadId: string, options: PassOptions): Promise<unknown>;
  /** Brings a thread level and claims its step at the hub. It rejects as a pass does. */
  claim(request: StepRequest, onConflict: PassOptions["onConflict"]): Promise<ClaimOutcome>;
  adopt(signal: AbortSignal): Promise<void>;
  /** How many threads and items have changes that the hub lacks, or are known to be behind it. It makes no request. */
  countWaiting(): Promise<number>;
}
