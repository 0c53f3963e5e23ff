import { connect } from "langgraph-checkpoint-edge/client";
import { expect, it, onTestFinished } from "vitest";
import { clientOf, userInput } from "../support/server.js";

it("streams a reply from a server in a Web Worker", async () => {
  const worker = new Worker(new URL("fixture/server-worker.ts", import.meta.url), { type: "module" });
  onTestFinished(() => worker.terminate());
  const { runs } = clientOf({ connection: connect(worker) });
  const words = [];
  for await (const { event, data } of runs.stream(null, "agent", {
    input: userInput("one two"),
    streamMode: "messages-tuple",
  }))
    if (event === "messages") words.push(data[0].content);
  expect(words).toEqual(["You", " said:", " one", " two"]);
}, 120_000);
