import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { compareKeys } from "../../../src/backend/keys.js";
import { coreOf } from "../../../src/langgraph/core.js";
import { readThread } from "../../../src/runs/index.js";
import { wrapBackend } from "../../support/backends.js";
import { collect } from "../../support/runs.js";
import { marksIn } from "./graph.js";
import { isInjected } from "./runs.js";

/** Starts the id or the key of all that the other user makes. */
export const GUEST = "guest-";

const never = () => new Promise(() => {});
/** So small that a few turns need several commits, and a long entry several rows. */
const TIGHT_LIMITS = { valueBytes: 4096, batchBytes: 32_768, batchRows: 32 };

/** A device or the hub: a store, a clock, and the processes that use them. */
export class Site {
  backend = new MemoryBackend();
  skewMs = 0;
  /** While this is set, its nodes do not end. */
  isSlow = false;
  /** The threads that have a run, each with the function that notes the end of that run. */
  running = new Map();
  /** The threads where a fork has failed or crashed. */
  openForks = new Set<string>();
  /** The threads that have expired here, and may therefore stay away. */
  expired = new Set<string>();
  /** While this is set, another user is signed in, and its requests go to that user's hub. */
  hasGuest = false;
  /** It is set for all of that user's visit, and `hasGuest` only while their token is in use. */
  hasVisitor = false;
  /** The keys of each thread's checkpoints when they were last counted. */
  knownHistory = new Map();
  /** How many of its own prunes have begun, how many have ended, and how many had when its history was last counted. */
  prunes = { begun: 0, ended: 0, counted: 0 };
  /** Its processes that are alive. */
  processes = new Set();
  /** Whether each of the next commits fails "before" or "after" it takes effect. */
  storeFaults = [];
  #tabs = [];
  #observer;
  #graph;

  constructor(world, name, traits) {
    Object.assign(this, { world, name, traits });
    const key = traits.encrypted && new Uint8Array(32).fill(name.charCodeAt(0));
    this.options = { encryption: key ? { key } : undefined, ...(traits.scoped && { scope: "user" }) };
  }

  /** One of its two tabs or isolates. */
  process(index = 0) {
    return (this.#tabs[index] ??= new Process(this));
  }

  forgetHistory() {
    this.knownHistory = new Map();
  }

  crash() {
    // The prunes that die here never end.
    this.prunes = { ...this.prunes, ended: this.prunes.begun };
    for (const process of this.processes) process.die();
    this.#tabs = [];
    this.#observer = undefined;
    return Promise.all([...this.running.values()].map((end) => end()));
  }

  /** A saver whose calls take effect at once, so that using it changes no order of events. */
  get saver() {
    return (this.#observer ??= new EdgeSaver(this.view(), this.options));
  }

  /** The graph on that saver, for reading. */
  get graph() {
    if (this.#graph?.checkpointer !== this.saver)
      this.#graph = this.world.builder.compile({ checkpointer: this.saver });
    return this.#graph;
  }

  view(overrides = {}) {
    const { tight, locks } = this.traits;
    return wrapBackend(this.backend, {
      ...(tight && { limits: TIGHT_LIMITS }),
      ...(!locks && { locks: undefined, notices: undefined }),
      ...overrides,
    });
  }

  async threadIds() {
    const ids = (await collect(this.saver.listThreads())).map(({ threadId }): string => threadId);
    return ids.filter((id) => !id.startsWith(GUEST)).toSorted(compareKeys);
  }

  /** Its part in sync, and the id of its hub. */
  async format() {
    const { records } = coreOf(this.saver, "saver");
    await records.read([]);
    return records.format ?? {};
  }

  /** The marks of the input and the answers that a run has stored, and that may be in no checkpoint. */
  async marksInPlan(threadId) {
    return marksIn((await readThread(coreOf(this.saver, "saver").threads, threadId, { peek: true }))?.plan);
  }

  /** All checkpoints of a thread, last first. */
  history(threadId, ns?) {
    return collect(this.saver.list({ configurable: { thread_id: threadId, checkpoint_ns: ns } }));
  }

  async marksInHistory(threadId) {
    const history = await this.history(threadId);
    return marksIn(history.map(({ checkpoint, pendingWrites }) => [checkpoint.channel_values, pendingWrites]));
  }

  /** The thread's log at its latest checkpoint, without that checkpoint's pending writes. */
  async log(threadId) {
    const tuple = await this.saver.getTuple({ configurable: { thread_id: threadId } });
    if (!tuple) return [];
    const { log } = tuple.checkpoint.channel_values;
    if (Array.isArray(log)) return log;
    return (await this.graph.getState(tuple.config)).values.log ?? [];
  }
}

/** A tab or an isolate. Once it has died, nothing that it waits for comes back. */
export class Process {
  /** Its calls that have not ended. */
  open = 0;
  isDead = false;
  /** What its death does at once: free its locks, and fail the requests that it serves. */
  onDeath = new Set<() => void>();
  site;
  #graph;
  #client;

  constructor(site) {
    const { keepLast } = site.traits;
    this.site = site;
    this.saver = new EdgeSaver(this.#backend(), { ...site.options, retention: keepLast ? { keepLast } : undefined });
    site.processes.add(this);
    if (site.traits.started && !site.world.isHealed) this.client.start();
  }

  get graph() {
    return (this.#graph ??= this.site.world.builder.compile({ checkpointer: this.saver }));
  }

  get client() {
    const { world } = this.site;
    const fetch = (url, init) => world.network.fetch(this, url, init);
    const onConflict = ({ copyId }) => world.ledger.reported.add(copyId);
    const options = { url: "https://hub.invalid/sync", fetch, onConflict, pollMs: 700, timeoutMs: 3000 };
    return (this.#client ??= syncClient(this.saver, options));
  }

  async serve(request) {
    const onError = (error) => isInjected(error) || this.site.world.fail(`The hub met ${error.stack}`);
    await this.turn();
    return syncServer(this.saver, { maxBodyBytes: this.site.traits.tight ? 20_000 : undefined, onError }).fetch(
      request,
    );
  }

  async turn() {
    const { world } = this.site;
    await world.clock.turn();
    if (this.isDead) await never();
    world.current = this.site;
  }

  die() {
    this.isDead = true;
    this.site.processes.delete(this);
    for (const act of this.onDeath) act();
    void this.stop();
  }

  async stop() {
    await this.#client?.stop();
  }

  #backend() {
    const site = this.site;
    const { backend } = site;
    const locks = {
      isHeld: (name) => backend.locks.isHeld(name),
      acquire: async (name, how) => {
        await this.turn();
        const release = await backend.locks.acquire(name, how);
        const unlock = () => this.onDeath.delete(unlock) && release();
        if (release) this.onDeath.add(unlock);
        if (this.isDead) unlock();
        await this.turn();
        return release && unlock;
      },
    };
    const notices = {
      send: (notice) => this.isDead || backend.notices.send(notice),
      listen: (listener) => backend.notices.listen((notice) => this.isDead || listener(notice)),
    };
    return site.view({
      ...(site.traits.locks && { locks, notices }),
      classify: (error) => (error.status === 503 ? "passing" : "permanent"),
      read: async (request) => {
        await this.turn();
        return backend.read(request);
      },
      commit: async (commit) => {
        await this.turn();
        const fault = site.storeFaults.shift();
        const landed = fault?.when !== "before" && (await backend.commit(commit));
        await this.turn();
        if (fault) throw Object.assign(new Error("Injected store failure"), fault);
        return landed;
      },
    });
  }
}
