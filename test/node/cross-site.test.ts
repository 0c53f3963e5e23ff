// Only a runtime that is no browser lets a test set the headers that a browser adds.
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { serve } from "../support/server.js";

it("refuses a post with no body from another site's page, if it has the user's cookies", async () => {
  const { client, request } = serve(new InMemorySaver(), { cors: { origin: ["https://app.test"], credentials: true } });
  await client.threads.create({ threadId: "t" });
  const copy = async (headers) => (await request("POST", "/threads/t/copy", undefined, headers)).status;
  const foreign = { "sec-fetch-site": "cross-site", origin: "https://other.test", cookie: "session=1" };
  expect([await copy(foreign), await client.threads.count()]).toEqual([403, 1]);
  expect(await copy({ ...foreign, origin: "https://app.test" })).toBe(200);
  expect(await copy({ ...foreign, "sec-fetch-site": "same-origin" })).toBe(200);
  expect(await copy({ cookie: "session=1" })).toBe(200);
});
