// What the tests of durableThread share: gates, a backend that dies, and small graphs.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { type Backend, EdgeSaver } from "langgraph-checkpoint-edge";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { expect } from "vitest";
import { coreOf } from "../../src/langgraph/core.js";
import { hasUnfinished } from "../../src/runs/index.js";
import { wrapBackend } from "./backends.js";
import type { Harness, TestStore } from "./harness.js";

export const THREAD = "thread";
export const CONFIG = { configurable: { thread_id: THREAD } };
/** For `expect.poll`, on a machine that may be busy. */
export const PATIENT = { timeout: 30_000, interval: 5 };

export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export const Log = Annotation.Root({
  log: Annotation({ reducer: (old, added) => [...old, ...added], default: () => [] }),
});

/** Nodes in a row. Each adds its name to the log, or what its function returns. A compiled graph is a subgraph. */
export function chain(nodes: Record<string, unknown>) {
  const builder = new StateGraph(Log);
  let last: string = START;
  for (const [name, work] of Object.entries(nodes)) {
    const node = async (state, config) => ({ log: [(await (work as Function | null)?.(config, state)) ?? name] });
    builder.addNode(name, typeof work === "object" && work !== null ? work : node).addEdge(last, name);
    last = name;
  }
  return builder;
}

/** Opens the thread as a new tab or isolate would, with a saver of its own. */
export function opener(store: TestStore, builder, compile = {}) {
  return (options = {}, checkpointer = store.saver()) =>
    durableThread(builder.compile({ ...compile, checkpointer }), THREAD, options);
}

/** Holds whoever calls `pass` until it is opened. */
export function gate() {
  let arrive: () => void;
  let open: () => void;
  const reached = new Promise<void>((resolve) => (arrive = resolve));
  const opened = new Promise<void>((resolve) => (open = resolve));
  const pass = (): Promise<void> => {
    arrive();
    return opened;
  };
  return { reached, pass, open: () => open() };
}

/** The error that a call ends with. It can be taken before the call fails, and awaited later. */
export function failureOf(call: Promise<unknown>) {
  return call.then(
    (value) => ({ unexpectedSuccess: value }),
    (error) => error,
  );
}

export async function stateOf(thread): Promise<string> {
  return (await thread.status()).state;
}

export async function expectState(thread, state: string): Promise<void> {
  await expect.poll(() => stateOf(thread), PATIENT).toBe(state);
}

export async function collect(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

export function withoutLocks(backend: Backend): EdgeSaver {
  return new EdgeSaver(wrapBackend(backend, { locks: undefined, notices: undefined }));
}

/** Spares a test the wait for a stored lease to run out. */
export async function expireLease(saver: EdgeSaver): Promise<void> {
  await coreOf(saver, "saver").threads.mutate(THREAD, (tx) => {
    if (hasUnfinished(THREAD, tx.head)) tx.head.lease = { ...tx.head.lease, renewedAt: 0 };
    else tx.abandon();
  });
}

/** A saver whose process dies for good, at its nth commit or when told to. Its locks go with it. */
export function mortal(store: TestStore, { at = Infinity, landed = false, options = {} } = {}) {
  const backend = store.backend();
  const held = new Set<() => void>();
  let commits = 0;
  let dead = false;
  const die = (): void => {
    dead = true;
    for (const release of held) release();
  };
  const live = (): void => {
    if (dead) throw new Error("The process has died.");
  };
  const { locks } = backend;
  const dying = wrapBackend(backend, {
    notices: undefined,
    classify: (error) => (dead ? "permanent" : (backend.classify?.(error) ?? "permanent")),
    locks: locks && {
      isHeld: (name) => locks.isHeld(name),
      async acquire(name, how) {
        // A dead process takes no lock, or its waiting calls would make its run look alive. Their next read fails.
        const release = dead ? () => {} : await locks.acquire(name, how);
        if (release && dead) release();
        else if (release) held.add(release);
        return release;
      },
    },
    async read(request) {
      live();
      return backend.read(request);
    },
    async commit(change) {
      live();
      if (++commits !== at) return backend.commit(change);
      if (landed) await backend.commit(change);
      die();
      throw new Error("The process has died.");
    },
  });
  return { saver: new EdgeSaver(dying, options), die, isDead: () => dead };
}

/** Leaves the thread as a crash in a node would: `call` must come to the node that calls `trap.spring`. */
export function trap(store: TestStore, options = {}) {
  let victim: ReturnType<typeof mortal> | undefined;
  return {
    spring: (): void => {
      if (!victim) return;
      victim.die();
      throw new Error("The process has died.");
    },
    crash: async (call: (saver: EdgeSaver) => Promise<unknown>): Promise<void> => {
      victim = mortal(store, { options });
      await expect(call(victim.saver)).rejects.toThrow("has died");
      victim = undefined;
      await expireLease(store.saver(options));
    },
  };
}

/** Dies at each commit in turn. `play` is given a store, and a function that makes a call on the saver that dies. */
export async function atEveryCommit(harness: Harness, play): Promise<void> {
  for (let at = 1, died = true; died; at++) {
    // A commit that landed leaves the store as the next one does that did not, but for what was under way.
    for (const landed of [false, true]) {
      const store = await harness.create();
      try {
        await play(store, async (call) => {
          const victim = mortal(store, { at, landed });
          await call(victim.saver).catch((error) => expect(victim.isDead(), String(error)).toBe(true));
          died = victim.isDead();
          await expireLease(store.saver());
          return { stored: at > 1 || landed };
        });
        expect((await store.saver().verify(THREAD)).problems).toEqual([]);
      } catch (error) {
        error.message = `Dying ${landed ? "after" : "before"} commit ${at}: ${error.message}`;
        throw error;
      } finally {
        await store.dispose();
      }
    }
    if (!died) expect(at).toBeGreaterThan(2);
  }
}
