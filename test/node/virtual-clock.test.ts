import { AsyncLocalStorage } from "node:async_hooks";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { sleep } from "../../src/base/backoff.js";
import { useVirtualClock } from "../support/virtual-clock.js";

const globals = () => [
  ...["Date", "setTimeout", "clearTimeout", "setInterval", "clearInterval"].map((name) => globalThis[name]),
  ...[
    [AbortSignal, "timeout"],
    [Math, "random"],
    [crypto.subtle, "digest"],
    [expect, "poll"],
    [vi, "waitFor"],
  ].map(([owner, name]) => owner[name]),
];

describe("the virtual clock", () => {
  let before;
  beforeAll(() => void (before = globals()));
  afterAll(() => expect(globals()).toEqual(before));
  useVirtualClock();

  it("fires timers in order, and lets promises settle between them", async () => {
    const [start, seen] = [Date.now(), []];
    const wait = (name, ms) => sleep(ms).then(() => seen.push([name, Date.now() - start]));
    setTimeout(() => seen.push("first"), 10);
    const second = wait("second", 10);
    setTimeout(() => seen.push("third"), 10);
    await Promise.all([wait("last", 100_000), second]);
    expect(seen).toEqual(["first", ["second", 10], "third", ["last", 100_000]]);
  });

  it("stands still while WebCrypto works", async () => {
    const start = Date.now();
    await crypto.subtle.digest("SHA-256", new Uint8Array(5_000_000));
    expect(Date.now()).toBe(start);
  });

  it("keeps the async context of a timer", async () => {
    const storage = new AsyncLocalStorage();
    const seen = await storage.run("mine", () => new Promise((end) => setTimeout(() => end(storage.getStore()), 1)));
    storage.disable();
    expect(seen).toBe("mine");
  });

  it("polls and times out in its own time", async () => {
    const [start, signal] = [Date.now(), AbortSignal.timeout(20_000)];
    await expect.poll(() => signal.aborted, { timeout: 30_000 }).not.toBe(false);
    await expect(expect.poll(() => 1).toBe(2)).rejects.toThrow("expected 1 to be 2");
    await expect(vi.waitFor(() => expect(1).toBe(2))).rejects.toThrow("expected 1 to be 2");
    expect(Date.now() - start).toBe(22_000);
  });

  it.fails("fails a test that hangs beside a heartbeat", () => new Promise(() => setInterval(() => {}, 1000)));

  it.fails("fails a test that waits for longer than its timeout", { timeout: 5000 }, () => sleep(6000));
});
