// What a hosted server lets a device do. test/e2e/server/ has the object that hosts it.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { syncClient } from "langgraph-checkpoint-edge/sync";
import { expect, it, onTestFinished, vi } from "vitest";
import { Host, Sockets } from "../../src/server/hosting/index.js";
import { eventually } from "../support/protocol.js";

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
  ["to a user who is allowed everything", { sync: true, authorize: ({ user }) => user === "ann" }],
  ["with private fields, if that is asked for", { privateFields: ["note"], sync: true }],
])("serves a hub %s", async (_, options) => expect((await pullFrom(options)).pulled).toEqual(["t"]));

it.each([
  ["sync is off", { sync: false }, "note", 404],
  ["a field is listed as private", { privateFields: ["note"] }, "note", 403],
  ["a field starts with _", {}, "_note", 403],
  ["there is a rule about threads", { authorize: ({ threadId }) => threadId !== "t" }, "note", 403],
  ["the user may read only one thread", { sync: true, authorize: ({ threadId }) => threadId === "t" }, "note", 403],
  ...["state.update", "run.answer", "store.write", "thread.delete"].map((refused) => [
    `the user lacks ${refused}`,
    { sync: true, authorize: ({ action }) => action !== refused },
    "note",
    403,
  ]),
])("refuses a device if %s", (_, options, field, status) =>
  expect(pullFrom(options, field)).rejects.toMatchObject({ code: "refused", status }),
);

it.each([
  ["ann", "ann", "bob"],
  ["ann", { id: "ann", role: "member" }, { id: "bob" }],
  ["7", { id: 7 }, { id: 8 }],
  ["0", 0, 1],
])("serves a device of the scope %s to the user %j, and not to %j", async (scope, own, other) => {
  const [saver, device] = [new InMemorySaver(), new InMemorySaver({ scope })];
  const host = new Host(saver, { agent: graphOn(saver) }, {});
  const onceAs = (user) =>
    syncClient(device, {
      url: "http://server.invalid/sync",
      fetch: (url, init) => host.fetch(new Request(url, init), user),
    }).once();
  await device.updateThread("t", { title: "Private" });
  await expect(onceAs(other)).rejects.toMatchObject({ code: "wrong_hub" });
  expect((await onceAs(own)).pushed).toEqual(["t"]);
});

it.each([undefined, null, "", { name: "Ann" }])(
  "serves a scoped device to the user %j, who has no id",
  async (user) => {
    const [saver, device] = [new InMemorySaver(), new InMemorySaver({ scope: "ann" })];
    const host = new Host(saver, { agent: graphOn(saver) }, {});
    const fetch = (url, init) => host.fetch(new Request(url, init), user);
    await device.updateThread("t", {});
    expect((await syncClient(device, { url: "http://server.invalid/sync", fetch }).once()).pushed).toEqual(["t"]);
  },
);

it("listens to its own hub again after another user's sign-in", async () => {
  const [ann, bob] = [new InMemorySaver(), new InMemorySaver()];
  const hosts = { ann: new Host(ann, { agent: graphOn(ann) }, {}), bob: new Host(bob, { agent: graphOn(bob) }, {}) };
  const streams = [];
  let user = "ann";
  vi.stubGlobal("fetch", (url, init) => {
    // Bob signs in just before the stream is opened.
    if (init.method !== "POST" && streams.length === 0) user = "bob";
    if (init.method !== "POST") streams.push(user);
    return hosts[user].fetch(new Request(url, init), user);
  });
  onTestFinished(() => void vi.unstubAllGlobals());
  const device = new InMemorySaver({ scope: "ann" });
  const sync = syncClient(device, { url: "http://server.invalid/sync", headers: { "X-App": "1" }, pollMs: 3_600_000 });
  sync.start();
  onTestFinished(sync.stop);
  await eventually(() => expect(sync.getSnapshot().error?.code).toBe("wrong_hub"));
  user = "ann";
  await sync.once();
  await eventually(() => expect(streams).toEqual(["bob", "ann"]));
  await ann.updateThread("t", {});
  await eventually(async () => expect(await device.getThread("t")).toBeDefined());
});

it("refuses a graph on another saver, and an option that it does not know", () => {
  const saver = new InMemorySaver();
  expect(() => new Host(saver, { agent: graphOn(new InMemorySaver()) }, {})).toThrow(/the saver that it is given/);
  expect(() => new Host(saver, { agent: graphOn(saver) }, { synk: false })).toThrow(/no option "synk"/);
});

it("tells a device of an item that another has pushed", async () => {
  const saver = new InMemorySaver();
  const host = new Host(saver, { agent: graphOn(saver) }, {});
  const requests = [];
  vi.stubGlobal(
    "fetch",
    (url, init) => (requests.push(init.method ?? "GET"), host.fetch(new Request(url, init), "ann")),
  );
  onTestFinished(() => void vi.unstubAllGlobals());
  const options = { url: "http://server.invalid/sync", headers: { Authorization: "Bearer token" }, pollMs: 3_600_000 };
  const [phone, laptop] = [new InMemorySaver(), new InMemorySaver()];
  const listening = syncClient(phone, options);
  listening.start();
  onTestFinished(listening.stop);
  await eventually(() => expect(requests).toContain("GET"));
  for (const key of ["a", "b", "c"]) {
    await new EdgeStore(laptop).put(["notes"], key, { n: 1 });
    await syncClient(laptop, options).once();
    await eventually(async () => expect(await new EdgeStore(phone).get(["notes"], key)).not.toBeNull());
  }
  expect(requests.filter((method) => method === "GET")).toHaveLength(1);
});

it.each([
  [undefined, undefined, false],
  [{ origin: "https://page.invalid" }, undefined, true],
  [{ origin: "https://page.invalid" }, "a=1", false],
  [{ origin: "https://page.invalid", credentials: true }, "a=1", true],
  [{ origin: "*" }, undefined, true],
  [{ origin: "*", credentials: true }, "a=1", false],
])("with cors %j and the cookie %s, admits a socket from another origin: %s", (cors, cookie, isAdmitted) => {
  const saver = new InMemorySaver();
  const sockets = new Sockets(new Host(saver, { agent: graphOn(saver) }, { cors }));
  const headers = { origin: "https://page.invalid", ...(cookie && { cookie }) };
  const admit = () =>
    sockets.admit(new Request("https://server.invalid/threads/t/stream/events", { headers }), "ann", false);
  if (isAdmitted) expect(admit()[0]).toMatchObject({ user: "ann" });
  else expect(admit).toThrow(/another site/);
});
