// Replays the requests of a real exchange, and its replies, each with one mutation, against the store that it met.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { CheckpointError, EdgeSaver, EdgeStore } from "langgraph-checkpoint-edge";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { crc32, writeUint32 } from "../../src/base/bytes.js";
import { CONTENT_TYPE, open, seal } from "../../src/sync/envelope.js";
import { allRows, commit, textOf } from "../support/backends.js";
import { at, put, text, threadIds } from "../support/checkpoints.js";
import { SPECIMEN, writeSpecimen } from "../support/specimen.js";

const url = "https://hub.test/";
const RUN = "run";
const NOTES = ["users", "me"];
const NOT_REVIVED = ["unsupported_value", "unknown_type", "newer_format"];

const embed = (words) => [words.length, 1, 2];
const embeddings = { embedDocuments: async (texts) => texts.map(embed), embedQuery: async (words) => embed(words) };
const itemsOf = (saver) => new EdgeStore(saver, { index: { dims: 3, embeddings } });

/** Asks a question. If it `fails` after the answer, it leaves a plan that holds that answer. */
function threadOf(checkpointer, fails = false) {
  const graph = new StateGraph(Annotation.Root({ said: Annotation() }))
    .addNode("ask", (_, config) => {
      const said = interrupt(config, "Pay?");
      if (fails) throw new RangeError("The tool failed.");
      return { said };
    })
    .addEdge(START, "ask")
    .compile({ checkpointer });
  return durableThread(graph, RUN, { retry: false });
}

async function answer(thread) {
  const [question] = (await thread.status()).interrupts;
  await (question ? thread.answer({ [question.id]: { yes: true } }) : thread.resume());
}

/** A device's calls to its hub. */
const pass = (saver, fetch) => syncClient(saver, { url, fetch }).once();
function claim(saver, fetch, fails = false) {
  syncClient(saver, { url, fetch });
  return answer(threadOf(saver, fails));
}

async function storeWith(rows) {
  const backend = new MemoryBackend();
  await commit(backend, { puts: rows });
  return backend;
}

function serve(backend, body) {
  const onError = (cause) => {
    throw new Error("The hub took a request's fault for its own", { cause });
  };
  const request = new Request(url, { method: "POST", headers: { "content-type": CONTENT_TYPE }, body });
  return syncServer(new EdgeSaver(backend), { onError }).fetch(request);
}

/**
 * Every kind of message: a whole thread, a delta, a delta that needs old values, metadata, a deletion, items, a claim,
 * and a run's plan.
 */
async function record() {
  const [hub, writer, reader] = [new MemoryBackend(), new MemoryBackend(), new MemoryBackend()];
  const requests = [];
  const passes = [];
  const sync = async (device, call = pass) => {
    const before = { device: await allRows(device), hub: await allRows(hub), call, length: 0 };
    const fetch = async (_, { body }) => {
      // The first request also gives the hub its role.
      if (before.hub.length + before.length++ > 0) requests.push({ rows: await allRows(hub), body });
      return serve(hub, body);
    };
    if (device === reader || call === claim) passes.push(before);
    await call(new EdgeSaver(device), fetch, true);
  };
  const saver = new EdgeSaver(writer);
  const changes = [
    () => writeSpecimen(saver),
    async () => {
      const { config, checkpoint } = await saver.getTuple(at(SPECIMEN));
      await saver.putWrites(config, [["log", text(30)]], "next");
      const next = await put(saver, config, "d1", { chat: [...checkpoint.channel_values.chat, text(31)] });
      await put(saver, next, "a2", { chat: [text(32)] });
    },
    async () => {
      await new EdgeSaver(hub).pruneThread(SPECIMEN, { keepLast: 1 });
      const { config, checkpoint } = await saver.getTuple(at(SPECIMEN, "c2"));
      await put(saver, config, "e1", checkpoint.channel_values);
    },
    () => saver.updateThread(SPECIMEN, { title: "Renamed", tags: ["a"] }),
    () => saver.deleteThread(SPECIMEN),
    async () => {
      await itemsOf(saver).put(NOTES, "tea", { text: "likes tea", since: new Date(5) }, ["text"], { ttl: 60 });
      await itemsOf(saver).put(NOTES, "long", { text: text(33, 400), tags: ["a", "b"] });
    },
    async () => {
      await itemsOf(saver).delete(NOTES, "long");
      await itemsOf(saver).put(NOTES, "tea", { text: "likes coffee" });
    },
    () => threadOf(saver).invoke({ said: "Hi" }, { interruptAfter: ["ask"] }),
    () => sync(writer, claim).catch((error) => (error instanceof RangeError ? undefined : Promise.reject(error))),
  ];
  for (const change of changes) {
    await change();
    await sync(writer);
    await sync(reader);
  }
  return { requests, passes };
}

export async function syncFuzzer({ below, pick, mutateWire, mutateBytes, survive, useThread }) {
  const { requests, passes } = await record();
  // Requests that carry a batch have the most to get wrong.
  const batches = requests.filter(({ body }) => body.length > 300);
  const requestsWith = (part) => {
    const found = requests.filter(({ body }) => part(open(body, Infinity, (wire) => wire)));
    if (found.length === 0) throw new Error(`No request has ${part}`);
    return found;
  };
  /** Parts that a mutation of a whole request seldom hits, each with the way to it. */
  const parts = [
    [requestsWith(([kind, sides]) => kind === "items" && sides[0][2]), [1, 0]],
    [requestsWith((wire) => wire[0] === "push" && wire[7]), [7]],
    [requestsWith((wire) => wire[0] === "push" && wire[4]?.[1]?.[2]), [4, 1]],
  ];

  /** Goes down by size before it mutates, since the first levels of a message hold few of its parts. */
  const mutateDeep = (wire, levels) => {
    if (levels === 0 || !Array.isArray(wire) || !wire.some(Array.isArray)) return mutateWire(wire);
    const i = pick(
      wire.flatMap((part, at) => (Array.isArray(part) ? Array(Math.min(8, part.length + 1)).fill(at) : [])),
    );
    return wire.with(i, mutateDeep(wire[i], levels - 1));
  };
  const mutateAt = (wire, [i, ...rest]) =>
    i === undefined ? mutateDeep(wire, below(4)) : wire.with(i, mutateAt(wire[i], rest));
  const mutate = (body, way?) => {
    if (way) return seal(open(body, Infinity, (wire) => mutateAt(wire, way)));
    if (below(8) > 0)
      return seal(
        mutateDeep(
          open(body, Infinity, (wire) => wire),
          below(6),
        ),
      );
    const bytes = mutateBytes(body);
    if (below(2)) writeUint32(bytes, 5, crc32(bytes.subarray(9)));
    return bytes;
  };

  /** Whatever a store has accepted must be sound, and usable. */
  async function checkStore(backend) {
    const saver = new EdgeSaver(backend);
    for (const threadId of await threadIds(saver)) {
      const { problems } = await saver.verify(threadId);
      if (problems.length > 0) throw new Error(`It left damage: ${JSON.stringify(problems)}`);
    }
    const items = itemsOf(saver);
    await items.listNamespaces();
    await survive("search", async () => {
      // Only a reader can tell whether a typed value revives, since the types are the application's.
      const found = await items.search([], { query: "tea" }).catch((cause) => {
        throw NOT_REVIVED.includes(cause.code) ? cause : new Error("It left an item that breaks a search", { cause });
      });
      if (found.some(({ score }) => Number.isNaN(score))) throw new Error("It left a vector that has no score");
    });
    if (await saver.getThread(RUN)) {
      await survive("status", () => threadOf(saver).status());
      await survive("answer", () => answer(threadOf(saver)));
    } else if (below(4) === 0) await useThread(saver);
  }

  async function fuzzRequest() {
    const [among, way] = pick([[batches], [requests], pick(parts)]);
    const { rows, body } = pick(among);
    const backend = await storeWith(rows);
    const accepted = await survive("request", async () => {
      const response = await serve(backend, mutate(body, way));
      if (response.ok) return;
      const { error, message } = await response.json();
      const isRefusal = response.status === 400 || response.status === 413 || error === "wrong_hub";
      if (!isRefusal) throw new Error(`${response.status} ${message}`);
      throw new CheckpointError(error, message);
    });
    const asText = (all) => all.map((row) => row.key + textOf(row)).join();
    if (accepted) await checkStore(backend);
    else if (asText(await allRows(backend)) !== asText(rows)) throw new Error("A refused request changed the store");
  }

  async function fuzzReply() {
    const before = pick(passes);
    const [hub, device] = [await storeWith(before.hub), await storeWith(before.device)];
    let left = below(before.length);
    const fetch = async (_, { body }) => {
      const response = await serve(hub, body);
      return left-- === 0 ? new Response(mutate(new Uint8Array(await response.arrayBuffer()))) : response;
    };
    await survive(before.call.name, () => before.call(new EdgeSaver(device), fetch));
    await checkStore(device);
  }

  return () => (below(4) ? fuzzRequest() : fuzzReply());
}
