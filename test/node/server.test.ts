import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { describe, expect, it } from "vitest";
import { serve } from "../support/server.js";

describe("agentServer", () => {
  it("names a route that it does not have", async () => {
    const response = await serve(new InMemorySaver()).request("GET", "/nothing");
    expect(response.status).toBe(404);
    expect(await response.json()).toEqual({
      error: "unsupported",
      message: 'This server does not support GET "/nothing".',
    });
  });
});
