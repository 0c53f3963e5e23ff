import { createServer } from "node:http";
import { ChatAnthropic } from "@langchain/anthropic";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph/web";
import { ChatOpenAI } from "@langchain/openai";
import { durableThread } from "langgraph-checkpoint-edge/agent";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { z } from "zod/v4";
import { retryPolicy } from "../../src/runs/retry.js";
import { stampRetryable } from "../support/newest.js";

const failure = (fields, message = "failed") => Object.assign(new Error(message), fields);
const passes = (error) => retryPolicy(true)(error) !== undefined;
/** The wait with no backoff added. */
const asked = (error) => retryPolicy({ initialDelayMs: 0 })(error)?.(1);

/** Starts a stand-in for a provider, and resolves to its address. */
async function serve(reply) {
  const server = createServer((_, response) => reply(response));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

const openai = (baseURL, fields = {}) =>
  new ChatOpenAI({ model: "any", apiKey: "none", maxRetries: 0, configuration: { baseURL }, ...fields });
const anthropic = (anthropicApiUrl, fields = {}) =>
  new ChatAnthropic({ model: "any", apiKey: "none", maxRetries: 0, anthropicApiUrl, ...fields });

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
    new TypeError("Error in input stream"),
    failure({ retryable: true }),
    stampRetryable(new Error("marked"), true),
    new Error("wrapped", { cause: failure({ code: "ECONNRESET" }) }),
    new AggregateError([failure({ status: 429 }), failure({ status: 500 })]),
  ])("passes %o", (error) => expect(passes(error)).toBe(true));

  it.each([
    ...[400, 401, 403, 404, 422].map((status) => failure({ status }, "timed out")),
    failure({ status: 429, code: "insufficient_quota" }),
    z.object({ timeout: z.string("timed out") }).safeParse({}).error,
    failure({ status: 429, error: { type: "insufficient_quota" } }),
    failure({ status: 400, type: "server_error" }),
    failure({ code: 11_000 }),
    failure({ retryable: true, overloaded: true }),
    stampRetryable(failure({ status: 503 }), false),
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
    const model = openai(await serve((response) => replies.shift()(response)));
    const waits = [];
    while (replies.length > 0) waits.push(await model.invoke("Hello").catch(asked));
    expect(waits).toEqual([7000, undefined, 0]);
  });
});

describe("a run with a real model client", () => {
  /** How many requests a run of three attempts makes to a provider that always gives this reply. */
  async function requestsOf(client, reply, fields) {
    let requests = 0;
    const model = client(await serve((response) => (requests++, reply(response))), fields);
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("reply", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
      .addEdge(START, "reply")
      .compile({ checkpointer: new InMemorySaver() });
    const thread = durableThread(graph, "chat", { retry: { maxAttempts: 3, initialDelayMs: 0 } });
    await expect(thread.invoke({ messages: "Hello" })).rejects.toThrow("Sorry");
    return requests;
  }
  const body = (error) => JSON.stringify({ type: "error", error: { message: "Sorry", ...error } });
  const status = (code, error) => (response) =>
    response.writeHead(code, { "content-type": "application/json" }).end(body(error));

  it.each([
    ["OpenAI", { type: "server_error", code: null }, 3],
    ["OpenAI", { type: "tokens", code: "rate_limit_exceeded" }, 3],
    ["OpenAI", { code: 502 }, 3],
    ["OpenAI", { code: "429" }, 3],
    ["OpenAI", { code: 402 }, 1],
    ["OpenAI", { type: "insufficient_quota" }, 1],
    ["OpenAI", { type: "invalid_request_error" }, 1],
    ["Anthropic", { type: "overloaded_error" }, 3],
    ["Anthropic", { type: "api_error" }, 3],
    ["Anthropic", { type: "rate_limit_error" }, 3],
    ["Anthropic", { type: "invalid_request_error" }, 1],
  ])("meets %s's %o inside a stream, and makes %i requests", async (provider, error, requests) => {
    const [client, event] = provider === "OpenAI" ? [openai, ""] : [anthropic, "event: error\n"];
    const reply = (response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).end(`${event}data: ${body(error)}\n\n`);
    expect(await requestsOf(client, reply, { streaming: true })).toBe(requests);
  });

  it.each([
    [{ type: "insufficient_quota", code: "credit_balance_exhausted" }, 1],
    [{ message: "Sorry, you exceeded your current quota." }, 1],
    [{ type: "tokens", code: "rate_limit_exceeded" }, 3],
  ])("meets a 429 with %o, and makes %i requests", async (error, requests) => {
    expect(await requestsOf(openai, status(429, error))).toBe(requests);
  });

  it("multiplies its attempts by the client's own, unless those are off", async () => {
    expect(await requestsOf(openai, status(503))).toBe(3);
    expect(await requestsOf(anthropic, status(529))).toBe(3);
    expect(await requestsOf(openai, status(503), { maxRetries: 1 })).toBe(6);
  }, 30_000);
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

  it("is refused when a server asks for more than maxRetryAfterMs", () => {
    const policy = retryPolicy({ initialDelayMs: 0, maxRetryAfterMs: 3000 });
    const wait = (seconds) => policy(failure({ status: 429, headers: { "retry-after": seconds } }))?.(1);
    expect(["3", "4"].map(wait)).toEqual([3000, undefined]);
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
