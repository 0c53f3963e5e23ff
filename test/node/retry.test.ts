import { createServer } from "node:http";
import { ChatOpenAI } from "@langchain/openai";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { z } from "zod/v4";
import { retryPolicy } from "../../src/runs/retry.js";

const failure = (fields, message = "failed") => Object.assign(new Error(message), fields);
const passes = (error) => retryPolicy(true)(error) !== undefined;
/** The wait with no backoff added. */
const asked = (error) => retryPolicy({ initialDelayMs: 0 })(error)?.(1);

describe("the classifier", () => {
  it.each([
    ...[408, 429, 500, 503, 529].map((status) => failure({ status })),
    failure({ statusCode: 502 }),
    failure({ response: { status: 504 } }),
    new DOMException("signal timed out", "TimeoutError"),
    ...["Failed to fetch", "Load failed", "NetworkError when attempting to fetch resource."].map(
      (m) => new TypeError(m),
    ),
    new Error("Network connection lost."),
    new Error("wrapped", { cause: failure({ code: "ECONNRESET" }) }),
    new AggregateError([failure({ status: 429 }), failure({ status: 500 })]),
  ])("passes %o", (error) => expect(passes(error)).toBe(true));

  it.each([
    ...[400, 401, 403, 404, 422].map((status) => failure({ status }, "timed out")),
    failure({ status: 429, code: "insufficient_quota" }),
    z.object({ timeout: z.string("timed out") }).safeParse({}).error,
    new TypeError("x is not a function"),
    new DOMException("aborted", "AbortError"),
    new AggregateError([failure({ status: 429 }), new Error("bug")]),
    "text",
    null,
  ])("fails at once on %o", (error) => expect(passes(error)).toBe(false));

  it("knows what a real model client throws", async () => {
    const replies = [
      (response) => response.writeHead(429, { "retry-after": "7" }).end('{"error":{"message":"Slow down"}}'),
      (response) => response.writeHead(401).end("{}"),
      (response) => response.destroy(),
    ];
    const server = createServer((_, response) => replies.shift()(response));
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    onTestFinished(() => void server.close());
    const baseURL = `http://127.0.0.1:${server.address().port}`;
    const model = new ChatOpenAI({ model: "any", apiKey: "none", maxRetries: 0, configuration: { baseURL } });
    const waits = [];
    while (replies.length > 0) waits.push(await model.invoke("Hello").catch(asked));
    expect(waits).toEqual([7000, undefined, 0]);
  });
});

describe("the wait", () => {
  it("doubles up to its limit, with its upper half at random, until the attempts are spent", () => {
    const random = vi.spyOn(Math, "random");
    onTestFinished(() => random.mockRestore());
    const wait = retryPolicy({ initialDelayMs: 100, maxDelayMs: 300, maxAttempts: 5 })(failure({ status: 500 }));
    const waits = (draw) => random.mockReturnValue(draw) && [1, 2, 3, 4, 5].map(wait);
    expect(waits(0)).toEqual([50, 100, 150, 150, undefined]);
    expect(waits(1)).toEqual([100, 200, 300, 300, undefined]);
  });

  it.each([
    [{ headers: { "Retry-After": "3" } }, 3000],
    [{ headers: new Headers({ "retry-after": "3", "retry-after-ms": "2500" }) }, 2500],
    [{ response: { headers: new Headers({ "retry-after": "1.5" }) } }, 1500],
    [{ headers: { "retry-after": "Thu, 01 Jan 2026 00:01:00 GMT" } }, 60_000],
    [{ headers: { "retry-after": "Wed, 31 Dec 2025 00:00:00 GMT" } }, 0],
    [{ headers: { "retry-after": "soon" } }, 0],
    [{ headers: { "retry-after": "3600" } }, undefined],
  ])("honours %o", (fields, ms) => {
    const now = vi.spyOn(Date, "now").mockReturnValue(Date.UTC(2026, 0, 1));
    onTestFinished(() => now.mockRestore());
    expect(asked(failure({ status: 429, ...fields }))).toBe(ms);
  });
});
