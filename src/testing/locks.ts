import type { Locks } from "../backend/backend.js";
import { assert, assertEqual, eventually } from "./assert.js";
import type { Check, Checks, Fixture } from "./fixture.js";

const NOW = { wait: false };
const WAIT = { wait: true };

/** A check on the locks of two users of one store, if the backend has locks. */
function withLocks(check: (a: Locks, b: Locks, fixture: Fixture) => Promise<void>): Check {
  return async (fixture) => {
    const [{ locks: a }, { locks: b }] = await fixture.twoUsers();
    if (!a && !b) return;
    assert(a !== undefined && b !== undefined, "every backend of a store to have locks if one has");
    await check(a, b, fixture);
  };
}

async function granted(acquiring: ReturnType<Locks["acquire"]>): Promise<() => void> {
  const release = await acquiring;
  assert(typeof release === "function", "a free lock to be granted, with the function that releases it");
  return release;
}

async function assertAborted(acquiring: Promise<unknown>): Promise<void> {
  const outcome = await acquiring.catch((error: unknown) => error);
  assertEqual((outcome as Error | undefined)?.name, "AbortError", "the error of an aborted acquire");
}

async function assertHeld(locks: Locks, held: boolean): Promise<void> {
  assertEqual(await locks.isHeld("x"), held, "isHeld");
}

export const LOCKS: Checks = {
  "keep out another user of the store until released": withLocks(async (a, b) => {
    for (let round = 0; round < 50; round++) {
      await assertHeld(b, false);
      const release = await granted(a.acquire("x", NOW));
      await assertHeld(b, true);
      assertEqual(await b.acquire("x", NOW), undefined, "the result of acquiring a held lock");
      release();
      (await granted(b.acquire("x", NOW)))();
    }
  }),

  "are separate for each name and each store": withLocks(async (a, _, fixture) => {
    const other = (await fixture.backendWith()).locks as Locks;
    for (const locks of [a, other]) {
      for (const name of ["x", "X", "-x", "", "\ud800", "\ud801", "\ufffd"]) {
        fixture.defer(await granted(locks.acquire(name, NOW)));
      }
    }
  }),

  "serve waiters one at a time, in order": withLocks(async (a, b) => {
    const events: string[] = [];
    const release = await granted(a.acquire("x", WAIT));
    const waiters = [b, a, b].map(async (locks, index) => {
      const done = await granted(locks.acquire("x", WAIT));
      events.push(`in ${index}`);
      await locks.isHeld("x");
      events.push(`out ${index}`);
      done();
    });
    await a.isHeld("x");
    events.push("released");
    release();
    await Promise.all(waiters);
    assertEqual(events.join(), "released,in 0,out 0,in 1,out 1,in 2,out 2", "the order of events");
  }),

  "pass over a waiter that gave up": withLocks(async (a, b) => {
    const controller = new AbortController();
    const release = await granted(a.acquire("x", WAIT));
    const quitter = b.acquire("x", { wait: true, signal: controller.signal });
    const patient = b.acquire("x", WAIT);
    await a.isHeld("x");
    controller.abort();
    await assertAborted(quitter);
    release();
    (await granted(patient))();
    await assertHeld(a, false);
  }),

  "refuse a signal that has already aborted": withLocks(async (locks) => {
    for (const wait of [true, false]) {
      await assertAborted(locks.acquire("x", { wait, signal: AbortSignal.abort() }));
      await assertHeld(locks, false);
    }
  }),

  "stay held through a late abort, and through the last holder's second release": withLocks(async (a, b) => {
    const controller = new AbortController();
    const first = await granted(a.acquire("x", WAIT));
    const waiting = b.acquire("x", { wait: true, signal: controller.signal });
    first();
    const second = await granted(waiting);
    first();
    controller.abort();
    await assertHeld(a, true);
    second();
  }),

  "are stolen ahead of their waiters, and tell only the holder that lost": withLocks(async (a, b) => {
    if (!b.steal) return;
    const events: string[] = [];
    const first = await granted(a.acquire("x", { wait: true, onLost: () => events.push("first lost") }));
    const waiter = a.acquire("x", WAIT).finally(() => events.push("waiter in"));
    await a.isHeld("x");
    const thief = await b.steal("x", { onLost: () => events.push("thief lost") });
    await eventually(() => events.length > 0, "the holder's onLost to be called");
    first();
    await assertHeld(a, true);
    events.push("thief out");
    thief();
    (await granted(waiter))();
    assertEqual(events, ["first lost", "thief out", "waiter in"], "events");
  }),
};
