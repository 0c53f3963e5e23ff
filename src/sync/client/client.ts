import { optionsOf, requireDelay, unlessEvent } from "../../base/arguments.js";
import { untilAborted } from "../../base/backoff.js";
import { now } from "../../base/clock.js";
import { CheckpointError, hasCode, invalidArgument } from "../../base/errors.js";
import { coreOf, type SaverCore } from "../../langgraph/core.js";
import type { EdgeSaver } from "../../langgraph/saver.js";
import type { ThreadStore } from "../../threads/index.js";
import { NOTICES_HEADER } from "../envelope.js";
import { userOf } from "../protocol.js";
import { watchChanges } from "./changes.js";
import { Loop } from "./loop.js";
import type { HubOptions, PassResult, Replica, SyncConflict, SyncFailure, SyncProgress } from "../device/pass.js";
import { openReplica } from "../device/replica.js";
import { causeOf, type Outcome, Status, type SyncSnapshot } from "./status.js";
import { type Report, Tabs } from "./tabs.js";
import { checkHubOptions } from "../device/transport.js";

/** The options of {@link syncClient}. */
export interface SyncClientOptions extends HubOptions {
  /** How often a started client asks for changes, unless the hub tells of them. Default: 15,000. */
  readonly pollMs?: number | undefined;
  /** Lets an answer or a resume go ahead if the hub cannot be asked. Its tool may then also run on another device. */
  readonly answerOffline?: boolean | undefined;
  /** Is told of each conflict, whichever tab finds it, while this client is started, subscribed to or in a pass. */
  readonly onConflict?: ((conflict: SyncConflict) => void) | undefined;
}

/** What one pass did. */
export interface SyncResult {
  /** The threads that changed on the hub, deletions included. */
  readonly pushed: string[];
  /** The threads that changed on this device, deletions included. */
  readonly pulled: string[];
  readonly conflicts: SyncConflict[];
  /** Present only if some threads or items could not sync. */
  readonly failed?: SyncFailure[];
}

/** Keeps a saver level with a hub. Its methods need no `this`, so they can be passed around. */
export interface SyncClient {
  /** Runs one pass, after any that is under way. It rejects if the hub cannot be reached, or refuses. */
  readonly once: (options?: { readonly signal?: AbortSignal | undefined }) => Promise<SyncResult>;
  /** Makes the hub at `url` this store's hub. The next pass gives it all that the store holds, whoever's that is. */
  readonly adopt: (options?: { readonly signal?: AbortSignal | undefined }) => Promise<void>;
  /** Syncs now, after local changes, when the page comes online or into view, and every `pollMs`. */
  readonly start: () => void;
  /** Undoes `start`, and resolves once its pass has stopped writing. It does not end a call of `once`. */
  readonly stop: () => Promise<void>;
  /** Calls the listener whenever `getSnapshot` has changed, until the function that it returns is called. */
  readonly subscribe: (listener: (snapshot: SyncSnapshot) => void) => () => void;
  /** The same object until the status changes. It is kept current while the client is started or subscribed to. */
  readonly getSnapshot: () => SyncSnapshot;
  /** The status before anything has happened, for server rendering and hydration. */
  readonly getServerSnapshot: () => SyncSnapshot;
}

function signalIn(given: { readonly signal?: AbortSignal | undefined } | undefined, method: string): AbortSignal {
  return optionsOf(unlessEvent(given), method, { signal: true }).signal ?? new AbortController().signal;
}

class Client {
  readonly status = new Status();
  readonly #threads: ThreadStore;
  readonly #replica: Replica;
  readonly #tabs: Tabs;
  readonly #pollMs: number;
  readonly #onConflict: SyncClientOptions["onConflict"];
  /** Ends when this client's last pass does. The store may have no locks to keep its passes apart. */
  #passes: Promise<unknown> = Promise.resolve();
  /** Whether any tab is in a pass. */
  #isBusy = false;
  /** How many of this saver's commits that pass's count of waiting threads is sure to include. */
  #countedByPass = 0;
  #loop: Loop | undefined;
  /** Ends when every loop that was stopped has, so that a second `stop` waits too. */
  #stopped = Promise.resolve();
  #unwatch: (() => void) | undefined;

  constructor(core: SaverCore, options: SyncClientOptions) {
    const { threads } = core;
    checkHubOptions(options);
    this.#threads = threads;
    const noticing: HubOptions["fetch"] = async (url, init) => {
      const response = await fetch(url, init);
      if (response.ok && response.headers.has(NOTICES_HEADER)) this.#loop?.listenTo(options);
      return response;
    };
    this.#replica = openReplica(core, {
      ...options,
      user: userOf(options.user, threads),
      fetch: options.fetch ?? noticing,
    });
    this.#tabs = new Tabs(threads.backend, (report) => this.#hear(report));
    this.#pollMs = requireDelay(options.pollMs ?? 15_000, "pollMs");
    this.#onConflict = options.onConflict;
    if (this.#onConflict != null && typeof this.#onConflict !== "function")
      throw invalidArgument("onConflict must be a function.");
    const answerOffline = options.answerOffline ?? false;
    if (typeof answerOffline !== "boolean") throw invalidArgument("answerOffline must be true or false.");
    threads.claimAtHub = (request) =>
      this.#replica.claim(request, this.#reportConflict).catch((error: unknown) => {
        const isOutOfReach = hasCode(error, "offline", "refused", "wrong_hub");
        // A device that waits for the hub's notices would otherwise go on saying that it is synced.
        if (isOutOfReach) this.#loop?.storeChanged();
        if (isOutOfReach && answerOffline) return "granted";
        // The SDK takes a reply that quotes a failed `fetch` for a failure of its own connection.
        const message = "Other devices have this step, and the hub could not be reached to claim it.";
        throw hasCode(error, "offline") ? new CheckpointError("offline", message, { cause: error }) : error;
      });
  }

  async adopt(signal: AbortSignal): Promise<void> {
    await this.#inTurn(signal, () => this.#replica.adopt(signal));
    this.status.update({ waiting: await this.#replica.countWaiting(), error: undefined });
    this.#loop?.retryNow();
  }

  async once(signal: AbortSignal): Promise<SyncResult> {
    const pass = (): Promise<PassResult> => this.#pass(signal, { done: 0, total: 0 });
    const { pushed, pulled, conflicts, failed } = await this.#inTurn(signal, pass);
    return { pushed, pulled, conflicts, ...(failed.length > 0 && { failed }) };
  }

  start(): void {
    this.#loop ??= new Loop(this.#pollMs, (signal) =>
      this.#inTurn(signal, async () => this.#loop?.isDue && this.#pass(signal, undefined)),
    );
    this.#threads.catchUp = this.#catchUp;
    this.#watchIfNeeded();
  }

  async stop(): Promise<void> {
    const loop = this.#loop;
    this.#loop = undefined;
    if (this.#threads.catchUp === this.#catchUp) this.#threads.catchUp = undefined;
    this.#watchIfNeeded();
    await (this.#stopped = Promise.all([this.#stopped, loop?.stop()]).then(() => {}));
  }

  subscribe(listener: (snapshot: SyncSnapshot) => void): () => void {
    if (typeof listener !== "function") throw invalidArgument("subscribe needs a function to call.");
    const subscription = { listener };
    this.status.subscriptions.add(subscription);
    this.#watchIfNeeded();
    return () => {
      this.status.subscriptions.delete(subscription);
      this.#watchIfNeeded();
    };
  }

  readonly #reportConflict = (conflict: SyncConflict): void => this.#tabs.report({ type: "conflict", conflict });

  /** It waits for no turn, since a pass may have many other threads to move first, or hang. */
  readonly #catchUp = async (threadId: string): Promise<void> =>
    this.#loop?.beside((signal) => this.#replica.catchUp(threadId, { signal, onConflict: this.#reportConflict }));

  #inTurn<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const earlier = this.#passes;
    const result = untilAborted(earlier, signal).then(async () => {
      const release = await this.#tabs.takeTurn(signal);
      return work().finally(release);
    });
    this.#passes = Promise.allSettled([earlier, result]).then(() => {});
    return result;
  }

  /** Without `progress`, the state changes only if there is work to do, so that polling does not make it flicker. */
  async #pass(signal: AbortSignal, progress: SyncProgress | undefined): Promise<PassResult> {
    const tabs = this.#tabs;
    let outcome: Outcome | undefined;
    tabs.report({ type: "began" });
    tabs.report({ type: "running", progress });
    try {
      const result = await this.#replica.pass({
        signal,
        onProgress: (latest) => latest.total > 0 && tabs.report({ type: "running", progress: latest }),
        onConflict: this.#reportConflict,
      });
      const failed = result.failed.map(({ error, threadId }) => causeOf(error, threadId));
      outcome = { failed, waiting: await this.#countWaiting(), syncedAt: now() };
      return result;
    } catch (error) {
      const { syncedAt, waiting: known } = this.status.facts;
      if (!signal.aborted)
        outcome = {
          error: causeOf(error),
          failed: [],
          syncedAt,
          waiting: await this.#countWaiting().catch(() => known),
        };
      throw error;
    } finally {
      tabs.report({ type: "ended", outcome });
    }
  }

  #countWaiting(): Promise<number> {
    this.#countedByPass = this.status.facts.commits;
    return this.#replica.countWaiting();
  }

  #hear(report: Report): void {
    const { status } = this;
    switch (report.type) {
      case "began":
        return this.#loop?.passBegan();
      case "running":
        if (!this.#isBusy) this.#countedByPass = status.facts.commits;
        this.#isBusy = true;
        return status.update({ progress: report.progress });
      case "conflict":
        queueMicrotask(() => this.#onConflict?.(report.conflict));
        return status.update({ conflicts: [...status.facts.conflicts, report.conflict] });
      case "ended":
        this.#isBusy = false;
        this.#loop?.passEnded(report.outcome);
        return status.update({
          progress: undefined,
          ...(report.outcome && { error: undefined, ...report.outcome, counted: this.#countedByPass }),
        });
      case "known":
        if (!this.#lastOutcome()) status.update(report.outcome);
    }
  }

  #lastOutcome(): Outcome | undefined {
    const { error, failed, waiting, syncedAt } = this.status.facts;
    return error || syncedAt !== undefined ? { error, failed, waiting, syncedAt } : undefined;
  }

  /** Listens to the store and to other tabs only while someone needs it to, so that an idle client holds nothing open. */
  #watchIfNeeded(): void {
    if (!this.#loop && this.status.subscriptions.size === 0) {
      this.#unwatch?.();
      this.#unwatch = undefined;
    } else if (!this.#unwatch) {
      const stops = [
        this.#tabs.listen(() => this.#lastOutcome()),
        watchChanges(this.#threads, this.#replica, this.status, {
          isBusy: () => this.#isBusy,
          onReady: () => this.#loop?.storeChanged(),
        }),
      ];
      this.#unwatch = () => stops.forEach((stop) => stop());
    }
  }
}

/**
 * Keeps a saver level with a hub that {@link syncServer} serves. It does no I/O until it is used.
 *
 * @example
 * const sync = syncClient(saver, { url: "/sync", headers: async () => ({ Authorization: await token() }) });
 * sync.start();
 */
export function syncClient(saver: EdgeSaver, options: SyncClientOptions): SyncClient {
  const core = coreOf(saver, "The first argument");
  const names = {
    url: true,
    user: true,
    fetch: true,
    headers: true,
    timeoutMs: true,
    pollMs: true,
    answerOffline: true,
    onConflict: true,
  } as const;
  const client = new Client(core, optionsOf(options, "syncClient", names));
  return {
    once: async (given) => client.once(signalIn(given, "once")),
    adopt: async (given) => client.adopt(signalIn(given, "adopt")),
    start: () => client.start(),
    stop: () => client.stop(),
    subscribe: (listener) => client.subscribe(listener),
    getSnapshot: () => client.status.snapshot,
    getServerSnapshot: () => client.status.initial,
  };
}
