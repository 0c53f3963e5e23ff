// `connect`: the same responses as without it, in fewer bytes, and through outages.
import { gzipSync } from "node:zlib";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { START, StateGraph, StateSchema, UntrackedValue } from "@langchain/langgraph/web";
import { build } from "esbuild";
import { connect } from "langgraph-checkpoint-edge/client";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod/v4";
import { Pieces } from "../../src/client/pieces.js";
import { Shortener } from "../../src/server/http/shortener.js";
import { eventually, wire } from "../support/protocol.js";
import { collect } from "../support/runs.js";
import { seeded } from "../support/seeded.js";
import { clientOf, serve, transcript, userInput } from "../support/server.js";

const API = "http://server.invalid";

/** A network to a server, which counts the bytes of headers and bodies, and can be cut. */
function networkTo({ fetch }) {
  const live = new Set<() => void>();
  const network = {
    bytes: 0,
    isDown: false,
    requests: [],
    cut: () => live.forEach((cut) => cut()),
    fetch: async (url, init) => {
      if (network.isDown) throw new TypeError("fetch failed");
      network.requests.push(`${init.method} ${new URL(url).pathname}`);
      const response = await fetch(new Request(url, init));
      network.bytes += JSON.stringify([url, init.headers, init.body, [...response.headers]]).length;
      const counter = new TransformStream({
        start: (out) => void live.add(() => out.error(new TypeError("terminated"))),
        transform: (bytes, out) => ((network.bytes += bytes.length), out.enqueue(bytes)),
      });
      return new Response(response.body?.pipeThrough(counter), response);
    },
  };
  return network;
}

function connected(options?) {
  const served = serve(new InMemorySaver(), options);
  const network = networkTo(served.server);
  const connection = connect(API, { fetch: network.fetch });
  return { ...served, plain: served.client, network, connection, client: clientOf({ connection }) };
}

it.each([1, 2, 3, 4, 5, 6])("rebuilds each text exactly, however it is cut up (seed %i)", async (seed) => {
  const { below, pick } = seeded(seed);
  const ODD = ['"', "\\", '\\"', "]", "},{", ",", "\u0001", "\u0003", "\n\n", "😀", "\ud800", "word "];
  const text = () => Array.from({ length: below(4) ? below(20) : 700 }, () => pick(ODD)).join("");
  const items = (depth) => Array.from({ length: below(depth > 1 ? 24 : 4) }, () => value(depth - 1));
  const value = (depth) =>
    [
      text,
      () => below(99),
      () => items(depth),
      () => Object.fromEntries(items(depth).map((each, i) => [`k${i}`, each])),
    ][below(depth > 0 ? 4 : 2)]();
  const pieces = new Pieces();
  let [list, plain, sent] = [items(2), 0, 0];
  for (let response = 0; response < 20; response++) {
    const { shorten } = new Shortener(pieces.known);
    const texts = Array.from({ length: 3 }, () => {
      list = below(5) ? [...list, value(2)] : list.toSpliced(below(list.length), below(3), value(2));
      return JSON.stringify({ at: below(99), list });
    });
    const short = texts.map(shorten).join("\n");
    async function* parts() {
      for (let at = 0; at < short.length; ) yield short.slice(at, (at += 1 + below(below(2) ? 20 : 3000)));
    }
    expect((await collect(pieces.fill(parts()))).join("") === texts.join("\n")).toBe(true);
    [plain, sent] = [plain + texts.join().length, sent + short.length];
  }
  expect(sent).toBeLessThan(plain / 3);
});

describe("on a chat of 200 turns with an image of 1 MB", () => {
  async function longChat() {
    const chat = connected();
    const image = { type: "image_url", image_url: { url: `data:image/png;base64,${"iVBO".repeat(349_526)}` } };
    const turns = Array.from({ length: 200 }, (_, i) => [
      new HumanMessage({ content: i === 3 ? [image] : `Question ${i}` }),
      new AIMessage(`Answer ${i}. `.repeat(300)),
    ]);
    await chat.graph.updateState({ configurable: { thread_id: "t" } }, { messages: turns.flat() }, "model");
    await chat.client.threads.getState("t");
    return chat;
  }

  it("moves at most 30 kB for a classic turn with its history, and gives what a plain client gets", async () => {
    const { client, plain, network } = await longChat();
    network.bytes = 0;
    const frames = await collect(
      client.runs.stream("t", "agent", { input: userInput("one two"), streamMode: ["values", "messages-tuple"] }),
    );
    const history = await client.threads.getHistory("t");
    expect(network.bytes).toBeLessThan(30_000);
    expect(history).toEqual(await plain.threads.getHistory("t"));
    expect(frames.findLast(({ event }) => event === "values").data).toEqual(history[0].values);
  });

  it("moves at most 30 kB for a turn of protocol v2 on a new stream", async () => {
    const { connection, server, network } = await longChat();
    network.bytes = 0;
    const plain = await wire(server.connection, "t").listen();
    const v2 = wire(connection, "t");
    const stream = await v2.listen();
    await v2.start("one two");
    await Promise.all([stream, plain].map((each) => each.ended(2)));
    expect(network.bytes).toBeLessThan(30_000);
    expect(transcript(stream.data("values").at(-1)).at(-1)).toBe("ai: You said: one two");
    expect(stream.data("values")).toEqual(plain.data("values"));
  });

  it("sends neither the image nor the earlier turns again after an edit", async () => {
    const { client, network } = await longChat();
    const { messages } = (await client.threads.getState("t")).values;
    network.bytes = 0;
    const input = { messages: [{ type: "human", content: "Better", id: messages.at(-2).id }] };
    expect(transcript(await client.runs.wait("t", "agent", { input }))).toContain("human: Better");
    expect(network.bytes).toBeLessThan(30_000);
  });
});

it("gives what a plain client gets for a long list that cannot be stored", async () => {
  const handles = [
    { name: "a", token: "secret", toJSON: () => ({ name: "a" }) },
    { name: "b", close() {} },
    "x".repeat(5000),
  ];
  const agent = new StateGraph(new StateSchema({ note: z.number(), handles: new UntrackedValue() }))
    .addNode("open", () => ({ handles }))
    .addEdge(START, "open")
    .compile({ checkpointer: new InMemorySaver() });
  const connection = connect(API, { fetch: networkTo(agentServer({ agent })).fetch });
  const frames = await collect(
    clientOf({ connection }).runs.stream("t", "agent", { input: { note: 1 }, ifNotExists: "create" }),
  );
  expect(frames.findLast(({ event }) => event === "values").data.handles).toEqual(JSON.parse(JSON.stringify(handles)));
});

describe("after an outage", () => {
  async function outage({ network }, meanwhile) {
    network.isDown = true;
    network.cut();
    await meanwhile();
    network.isDown = false;
  }

  it("a run's stream goes on with no frame lost or repeated, and starts no second run", async () => {
    const chat = connected();
    const held = chat.hold("two");
    const words = [];
    const run = { input: userInput("one two three"), streamMode: "messages-tuple", ifNotExists: "create" };
    for await (const { event, data } of chat.client.runs.stream("t", "agent", run)) {
      if (event !== "messages") continue;
      words.push(data[0].content);
      if (data[0].content === " one") await outage(chat, () => held.reached.then(held.open));
    }
    expect(words.join("")).toBe("You said: one two three");
    expect(chat.network.requests).toEqual(["POST /threads/t/runs/stream", expect.stringMatching(/^GET .*\/stream$/)]);
  });

  it("a thread's stream gets the turn that it has missed", async () => {
    const chat = connected();
    const stream = await wire(chat.connection, "t").listen();
    await outage(chat, () => chat.plain.runs.wait("t", "agent", { input: userInput("hi"), ifNotExists: "create" }));
    await stream.ended();
    expect(transcript(stream.data("values").at(-1))).toEqual(["human: hi", "ai: You said: hi"]);
  });

  it.each([0, 1])(
    "a classic stream of a thread with %i runs gets those that it has missed, and no other",
    async (before) => {
      const chat = connected();
      const send = () => chat.plain.runs.wait("t", "agent", { input: userInput("hi") });
      await chat.plain.threads.create({ threadId: "t" });
      if (before) await send();
      const stream = chat.client.threads.joinStream("t", { streamMode: "lifecycle" });
      const first = stream.next();
      await eventually(() => expect(chat.network.bytes).toBeGreaterThan(0));
      await outage(chat, () => send().then(send));
      const frames = [await first, await stream.next(), await stream.next(), await stream.next()];
      const missed = (await chat.plain.runs.list("t")).slice(0, 2).reverse();
      expect(frames.map(({ value }) => value.data.run_id)).toEqual(missed.flatMap(({ run_id }) => [run_id, run_id]));
      await stream.return();
    },
  );

  it("a stream fails if it is then refused, and a first refusal keeps its status", async () => {
    let isAllowed = true;
    const chat = connected({ authorize: () => isAllowed });
    await chat.plain.threads.create({ threadId: "t" });
    const open = () => chat.connection.fetch(`${API}/threads/t/stream`);
    const text = (await open()).text();
    await outage(chat, () => (isAllowed = false));
    await expect(text).rejects.toThrow(/403.*thread\.read/);
    expect((await open()).status).toBe(403);
  });
});

it("searches threads by their values", async () => {
  const { client } = connected();
  const { messages } = await client.runs.wait("t", "agent", {
    input: userInput("long".repeat(500)),
    ifNotExists: "create",
  });
  const [{ values }] = await client.threads.search();
  expect(await client.threads.search({ values, status: "idle" })).toMatchObject([
    { values: { messages: messages.map(({ id }) => ({ id })) } },
  ]);
});

it("gives a state that the server has read twice, as it does after a stop", async () => {
  const { client, hold } = connected();
  const held = hold("two");
  const leave = new AbortController();
  const run = { input: userInput(`${"long".repeat(500)} two`), ifNotExists: "create", signal: leave.signal };
  const { run_id } = (await client.runs.stream("t", "agent", run).next()).value.data;
  await held.reached;
  leave.abort();
  const [state] = await Promise.all([client.threads.getState("t"), client.runs.cancel("t", run_id)]);
  expect(state.values.messages[0].content).toBe(run.input.messages[0].content);
});

it("fails a stream whose headers cannot be made, and passes credentials on", async () => {
  const fetch = async (_, { credentials }) => Response.json(credentials);
  const signedOut = connect(API, { fetch, headers: () => Promise.reject(new Error("Signed out.")) });
  await expect(signedOut.fetch(`${API}/threads/t/stream`)).rejects.toThrow(/headers.*Signed out/);
  expect(await (await connect(API, { fetch }).fetch(`${API}/ok`, { credentials: "include" })).json()).toBe("include");
});

it("asks for its headers before each request", async () => {
  const seen = [];
  let count = 0;
  const fetch = async (_, { headers }) => (seen.push(headers.authorization), Response.json({}));
  const connection = connect(`${API}/`, { fetch, headers: async () => ({ Authorization: `Bearer ${++count}` }) });
  for (const _ of [1, 2]) await connection.fetch(`${connection.apiUrl}/ok`);
  expect([connection.apiUrl, seen]).toEqual([API, ["Bearer 1", "Bearer 2"]]);
});

it.each([
  [undefined],
  ["/api"],
  ["ws://server.invalid"],
  [`${API}?user=1`],
  [API, { fetch: 1 }],
  [API, { headers: "a" }],
])("refuses %j with %j", (server, options?) =>
  expect(() => connect(server, options)).toThrow(expect.objectContaining({ code: "invalid_argument" })),
);

it("reaches a server by messages, even if that listens late, and under its base path", async () => {
  const { server, hold } = serve(new InMemorySaver(), { basePath: "/api" });
  const { port1, port2 } = new MessageChannel();
  onTestFinished(() => port1.close());
  port2.onmessage = () => (port2.onmessage = server.onMessage);
  const { runs, threads } = clientOf({ connection: connect(port1) });
  const held = hold("two");
  const leave = new AbortController();
  const run = { input: userInput("one two"), ifNotExists: "create", onDisconnect: "cancel", signal: leave.signal };
  const { run_id } = (await runs.stream("t", "agent", run).next()).value.data;
  await held.reached;
  leave.abort();
  expect(transcript(await runs.join("t", run_id))).toEqual(["human: one two", "ai: You said: one"]);
  await threads.delete("t");
  await expect(threads.get("t")).rejects.toMatchObject({ status: 404 });
});

it("takes at most 10 kB gzipped, and imports no other package", async () => {
  const { outputFiles, metafile } = await build({
    entryPoints: ["src/client/index.ts"],
    bundle: true,
    minify: true,
    write: false,
    metafile: true,
    format: "esm",
  });
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThan(10_000);
  expect(Object.keys(metafile.inputs).filter((path) => !path.startsWith("src/"))).toEqual([]);
});
