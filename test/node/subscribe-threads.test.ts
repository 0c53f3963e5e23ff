import { setTimeout as sleep } from "node:timers/promises";
import { connect, subscribeThreads } from "langgraph-checkpoint-edge/client";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { setUp } from "../support/live.js";

describe("subscribeThreads", () => {
  it("tells of the start and of each change to the list, until it is ended", async () => {
    const { connection, client } = setUp();
    const listener = vi.fn();
    const unsubscribe = subscribeThreads(connection, listener);
    for (const change of [
      async () => {},
      () => client.threads.create({ threadId: "t" }),
      () => client.threads.update("t", { metadata: { title: "New" } }),
      () => client.threads.delete("t"),
    ]) {
      listener.mockClear();
      await change();
      await expect.poll(() => listener).toHaveBeenCalled();
      await sleep(50);
    }
    listener.mockClear();
    unsubscribe();
    await client.threads.create();
    await sleep(100);
    expect(listener).not.toHaveBeenCalled();
  });

  it("keeps its one stream while nothing changes, though connect hides the heartbeats", async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const { connection } = setUp();
    const [fetch, listener] = [vi.fn(connection.fetch), vi.fn()];
    const unsubscribe = subscribeThreads(connect(connection.apiUrl, { fetch }), listener);
    await vi.advanceTimersByTimeAsync(120_000);
    unsubscribe();
    expect([fetch.mock.calls.length, listener.mock.calls.length]).toEqual([1, 1]);
  });

  it("tells once of a refusal, and of nothing after that", async () => {
    const { connection, client } = setUp({ authorize: ({ action }) => action !== "thread.list" });
    const listener = vi.fn();
    onTestFinished(subscribeThreads(connection, listener));
    await expect.poll(() => listener).toHaveBeenCalled();
    await client.threads.create();
    await sleep(400);
    expect(listener).toHaveBeenCalledOnce();
  });
});
