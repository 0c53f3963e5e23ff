// Replays the requests of a real exchange, and its replies, each with one mutation, against the store that it met.
import { CheckpointError, EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { syncClient, syncServer } from "langgraph-checkpoint-edge/sync";
import { crc32, writeUint32 } from "../../src/base/bytes.js";
import { CONTENT_TYPE, open, seal } from "../../src/sync/envelope.js";
import { allRows, commit, textOf } from "../support/backends.js";
import { at, put, text, threadIds } from "../support/checkpoints.js";
import { SPECIMEN, writeSpecimen } from "../support/specimen.js";

const url = "https://hub.test/";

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

/** Every kind of message: a whole thread, a delta, a delta that needs old values, metadata and a deletion. */
async function record() {
  const [hub, writer, reader] = [new MemoryBackend(), new MemoryBackend(), new MemoryBackend()];
  const requests = [];
  const passes = [];
  const sync = async (device) => {
    const pass = { device: await allRows(device), hub: await allRows(hub), length: 0 };
    const fetch = async (_, { body }) => {
      // The first request also gives the hub its role.
      if (pass.hub.length + pass.length++ > 0) requests.push({ rows: await allRows(hub), body });
      return serve(hub, body);
    };
    await syncClient(new EdgeSaver(device), { url, fetch }).once();
    if (device === reader) passes.push(pass);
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

  /** Goes down by size before it mutates, since the first levels of a message hold few of its parts. */
  const mutateDeep = (wire, levels) => {
    if (levels === 0 || !Array.isArray(wire) || !wire.some(Array.isArray)) return mutateWire(wire);
    const i = pick(
      wire.flatMap((part, at) => (Array.isArray(part) ? Array(Math.min(8, part.length + 1)).fill(at) : [])),
    );
    return wire.with(i, mutateDeep(wire[i], levels - 1));
  };
  const mutate = (body) => {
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
    if (below(4) === 0) await useThread(saver);
  }

  async function fuzzRequest() {
    const { rows, body } = pick(below(2) ? batches : requests);
    const backend = await storeWith(rows);
    const accepted = await survive("request", async () => {
      const response = await serve(backend, mutate(body));
      if (response.ok) return;
      const { error, message } = await response.json();
      if (response.status !== 400 && response.status !== 413) throw new Error(`${response.status} ${message}`);
      throw new CheckpointError(error, message);
    });
    const asText = (all) => all.map((row) => row.key + textOf(row)).join();
    if (accepted) await checkStore(backend);
    else if (asText(await allRows(backend)) !== asText(rows)) throw new Error("A refused request changed the store");
  }

  async function fuzzReply() {
    const pass = pick(passes);
    const [hub, device] = [await storeWith(pass.hub), await storeWith(pass.device)];
    let left = below(pass.length);
    const fetch = async (_, { body }) => {
      const response = await serve(hub, body);
      return left-- === 0 ? new Response(mutate(new Uint8Array(await response.arrayBuffer()))) : response;
    };
    await survive("pass", () => syncClient(new EdgeSaver(device), { url, fetch }).once());
    await checkStore(device);
  }

  return () => (below(4) ? fuzzRequest() : fuzzReply());
}
