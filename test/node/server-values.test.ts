// Every value that a saver keeps has a form on the wire.
import { Annotation, START, StateGraph } from "@langchain/langgraph/web";
import { EdgeStore } from "langgraph-checkpoint-edge";
import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { expect, it } from "vitest";
import { wire } from "../support/protocol.js";
import { collect } from "../support/runs.js";
import { clientOf } from "../support/server.js";

class Money {
  readonly #cents: number;
  constructor(cents: number) {
    this.#cents = cents;
  }
  get cents() {
    return this.#cents;
  }
}
const money = {
  name: "Money",
  test: (value) => value instanceof Money,
  encode: ({ cents }) => ({ cents }),
  decode: ({ cents }) => new Money(cents),
};

function serveValue(value) {
  const checkpointer = new InMemorySaver({ types: [money] });
  const store = new EdgeStore(checkpointer);
  const agent = new StateGraph(Annotation.Root({ value: Annotation(), turn: Annotation() }))
    .addNode("make", () => ({ value }))
    .addEdge(START, "make")
    .compile({ checkpointer, store });
  const server = agentServer({ agent });
  const { runs, threads, store: items } = clientOf(server);
  return { runs, threads, store: items, server, edgeStore: store };
}

const BYTES = new Uint8Array([0, 1, 254, 255]);

it.each([
  ["bytes", BYTES, "AAH+/w=="],
  ["a part of some bytes", BYTES.subarray(2), "/v8="],
  ["a Buffer", Buffer.from(BYTES), "AAH+/w=="],
  ["an ArrayBuffer", BYTES.buffer, "AAH+/w=="],
  ["a typed array", new Int16Array(BYTES.buffer), "AAH+/w=="],
  ["a Blob", new Blob([BYTES], { type: "image/png" }), { type: "image/png", data: "AAH+/w==" }],
  ["a File", new File([BYTES], "a.bin"), { name: "a.bin", type: "", data: "AAH+/w==" }],
  ["a Map", new Map([[1, new Set([BYTES])]]), [[1, ["AAH+/w=="]]]],
  ["an Error", Object.assign(new TypeError("No."), { headers: "secret" }), { name: "TypeError", message: "No." }],
  ["a RegExp", /a+/gi, "/a+/gi"],
  [
    "a Date and a URL",
    [new Date(0), new URL("https://example.com/")],
    ["1970-01-01T00:00:00.000Z", "https://example.com/"],
  ],
  ["numbers that JSON lacks", [2n ** 70n, NaN, -Infinity], ["1180591620717411303424", "NaN", "-Infinity"]],
  ["a custom type with private fields", new Money(5), { cents: 5 }],
])("sends %s in streams, states and items", async (_, value, json) => {
  const { runs, threads, store, server, edgeStore } = serveValue(value);
  const frames = await collect(runs.stream("t", "agent", { input: {}, ifNotExists: "create", streamMode: "updates" }));
  const events = await wire(server.connection).listen();
  await events.ended();
  await edgeStore.put(["a"], "k", { value });
  expect([
    frames[1].data.make,
    events.data("values").at(-1),
    await runs.wait("t", "agent", { input: {} }),
    (await threads.getHistory("t"))[0].values,
    (await threads.search())[0].values,
    (await store.getItem(["a"], "k")).value,
  ]).toEqual(Array(6).fill({ value: json }));
});

it("gives the history of four turns with 400 kB of bytes", async () => {
  const bytes = Uint8Array.from({ length: 400_000 }, (_, i) => i * 7);
  const { runs, threads } = serveValue(bytes);
  for (let turn = 0; turn < 4; turn++) await runs.wait("t", "agent", { input: { turn }, ifNotExists: "create" });
  const history = await threads.getHistory("t", { limit: 100 });
  expect([history.length, history[0].values.value]).toEqual([12, Buffer.from(bytes).toString("base64")]);
});
