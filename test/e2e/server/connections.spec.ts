import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";
import { expect } from "@playwright/test";
import { test } from "./chat.js";

const REFUSALS = [
  [403, "agent", "threads/forbidden/history", "application/json"],
  [415, "agent", "sync", "application/json"],
  [404, "object", "nothing", "application/json"],
  [415, "d1", "threads", "text/plain"],
];

for (const [status, store, path, type] of REFUSALS) {
  test(`${store}: a ${status} for ${path} leaves the connection open for the next request`, async ({ workerd }) => {
    const url = `${workerd.url}/${store}/${randomUUID()}/${path}`;
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const seen = [];
    for (const size of [2, 200_000, 2]) {
      const sent = request(url, { agent, method: "POST", headers: { "content-type": type } }).end("{}".padEnd(size));
      const [response] = await once(sent, "response");
      await text(response);
      seen.push([response.statusCode, sent.reusedSocket]);
    }
    agent.destroy();
    expect(seen).toEqual([false, true, true].map((isReused) => [status, isReused]));
  });
}
