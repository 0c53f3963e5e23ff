// What a hosted server lets a device do. test/e2e/server/ has the object that hosts it.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { syncClient } from "langgraph-checkpoint-edge/sync";
import { expect, it } from "vitest";
import { Host } from "../../src/server/hosting/index.js";

function graphOn(checkpointer, field = "note") {
  return new StateGraph(Annotation.Root({ [field]: Annotation() }))
    .addNode("write", (_, { store }) => store.put(["notes"], "a", { n: 1 }).then(() => ({ [field]: "Hi" })))
    .addEdge(START, "write")
    .compile({ checkpointer });
}

async function pullFrom(options, field?) {
  const saver = new InMemorySaver();
  const agent = graphOn(saver, field);
  const host = new Host(saver, { agent }, { basePath: "/api", ...options });
  await agent.invoke({}, { configurable: { thread_id: "t" } });
  const fetch = (url, init) => host.fetch(new Request(url, init), "ann");
  return syncClient(new InMemorySaver(), { url: "http://server.invalid/api/sync", fetch }).once();
}

it.each([
  ["by default", {}],
  ["to a user who is allowed everything", { authorize: ({ user }) => user === "ann" }],
  ["with private fields, if that is asked for", { privateFields: ["note"], sync: true }],
])("serves a hub %s", async (_, options) => expect((await pullFrom(options)).pulled).toEqual(["t"]));

it.each([
  ["sync is off", { sync: false }, "note", 404],
  ["a field is listed as private", { privateFields: ["note"] }, "note", 403],
  ["a field starts with _", {}, "_note", 403],
  ["the user may read only one thread", { authorize: ({ threadId }) => threadId === "t" }, "note", 403],
  ...["state.update", "run.answer", "store.write", "thread.delete"].map((refused) => [
    `the user lacks ${refused}`,
    { sync: true, authorize: ({ action }) => action !== refused },
    "note",
    403,
  ]),
])("refuses a device if %s", (_, options, field, status) =>
  expect(pullFrom(options, field)).rejects.toMatchObject({ code: "refused", status }),
);

it("refuses a graph on another saver, and an option that it does not know", () => {
  const saver = new InMemorySaver();
  expect(() => new Host(saver, { agent: graphOn(new InMemorySaver()) }, {})).toThrow(/the saver that it is given/);
  expect(() => new Host(saver, { agent: graphOn(saver) }, { synk: false })).toThrow(/no option "synk"/);
});
