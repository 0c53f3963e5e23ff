import * as messages from "@langchain/core/messages";
import { Overwrite } from "@langchain/langgraph";
import { JsonPlusSerializer } from "../../node_modules/@langchain/langgraph-checkpoint/dist/serde/jsonplus.js";
import { describe, expect, it } from "vitest";
import { decode } from "../../src/cli/import/values/decode.js";
import { connect } from "../sqlite/driver.js";
import { fixture, imported, on } from "./import-support.js";

async function valuesIn(source) {
  const { saver, result } = await imported(source, "values");
  expect(result.failed).toEqual([]);
  return (await saver.getTuple(on("values"))).checkpoint.channel_values;
}

/** Its class, and the fields that an application reads. */
const seen = (message) => [
  message.constructor.name,
  Object.fromEntries(Object.entries(message).filter(([key]) => !key.startsWith("lc_"))),
];

describe.each([
  [
    "python-msgpack.sqlite",
    {
      numbered: new Map<unknown, string>([
        [1, "one"],
        ["1", "text"],
      ]),
      numpy: { dtype: "<f4", shape: [2, 2], order: "C", data: new Float32Array([1, 2, 3, 4]) },
      overwrite: new Overwrite([1]),
    },
  ],
  ["python-json.sqlite", { huge: 10n ** 30n }],
])("%s", (source, own) => {
  it("has JS messages", async () => {
    const { messages: list, data } = await valuesIn(source);
    const expected = [
      new messages.SystemMessage({ id: "s", content: "Be brief." }),
      new messages.HumanMessage({
        id: "h",
        name: "ada",
        content: [
          { type: "text", text: "Look" },
          { type: "image", data: "AAAA", mimeType: "image/png" },
        ],
      }),
      new messages.AIMessage({
        id: "a",
        content: "",
        tool_calls: [{ type: "tool_call", name: "pay", args: { amount: 5, note: null }, id: "c" }],
        invalid_tool_calls: [{ type: "invalid_tool_call", name: "pay", args: "{", id: "d", error: "Not JSON" }],
        usage_metadata: { input_tokens: 3, output_tokens: 4, total_tokens: 7 },
        response_metadata: { model_name: "scripted" },
      }),
      new messages.ToolMessage({ id: "t", content: "No", tool_call_id: "c", status: "error", artifact: { code: 402 } }),
      new messages.ChatMessage({ id: "r", content: "Hm", role: "critic" }),
      new messages.HumanMessage("Too slow"),
    ];
    expect([...list, data.subclass].map(seen)).toEqual(expected.map(seen));
    expect(seen(data.removal)).toMatchObject(["RemoveMessage", { id: "h" }]);
    const rest = new messages.AIMessageChunk({ content: "!", tool_call_chunks: [{ args: '":1}', index: 0 }] });
    expect(data.chunk.concat(rest)).toMatchObject({ content: "Hi!", tool_calls: [{ name: "pay", args: { a: 1 } }] });
  });

  it("has every other object as data", async () => {
    const { chunk: _, removal: __, subclass: ___, keys, ...data } = (await valuesIn(source)).data;
    expect(Object.entries(keys)).toEqual([["__proto__", { polluted: true }]]);
    expect(data).toStrictEqual({
      document: { pageContent: "Text", metadata: { page: 1 } },
      pydantic: { item: "tea", due: "2024-02-09" },
      dataclass: { x: 1, tags: new Set(["a"]) },
      enum: "red",
      datetime: "2024-02-09T08:07:06.123456+02:00",
      naive: "2024-02-09T08:07:00",
      time: "08:07:06.000050",
      timedelta: { days: 1, seconds: 0, microseconds: 5 },
      zone: "Europe/Lisbon",
      uuid: "12345678-1234-5678-1234-567812345678",
      decimal: "0.10",
      set: new Set([1, 2]),
      frozenset: new Set(["a"]),
      deque: [1, 2],
      tuple: [1, "a", null, true],
      bytes: new Uint8Array([0, 255]),
      integers: [-1, -200, -70000, 300, 70000, 2 ** 40, -(2 ** 40), 2n ** 53n + 1n, -(2n ** 63n), 2n ** 64n - 1n],
      floats: [0.1, 0.12345678901234568, 1e300, NaN, Infinity, -Infinity],
      path: "/srv/a.txt",
      pattern: { pattern: "a+", flags: 32 },
      address: "192.0.2.1",
      text: [`\ufeff${"é😀".repeat(200)}`, 'say "NaN", 12345678901234567890 and Infinity'],
      ...own,
    });
  });
});

it.each(["js.sqlite", "dev"])("reads %s as LangGraph's serializer does, but constructs no prompt", async (source) => {
  const database = connect(fixture("js.sqlite"));
  const query = "SELECT checkpoint FROM checkpoints WHERE thread_id = 'values' ORDER BY checkpoint_id DESC";
  const stock = await new JsonPlusSerializer().loadsTyped("json", database.prepare(query).get().checkpoint);
  database.close();
  const all = ({ messages: list, data }) => [[...list, data.chunk, data.removal].map(seen), data.builtins];
  const values = await valuesIn(source);
  expect(all(values)).toEqual(all(stock.channel_values));
  expect(values.data.prompt).toMatchObject({ lc: 1, type: "constructor", kwargs: { template: "Hello" } });
});

it.each([
  ["JS", { lc: 2, type: "constructor", id: ["Function"], args: ["throw 1"] }],
  ["JS", { lc: 2, type: "constructor", id: ["constructor"], args: [] }],
  ["JS", { lc: 1, type: "constructor", id: ["langchain_core", "messages", "constructor"], kwargs: {} }],
  ["JS", { __lc_escaped__: { lc: 1 } }],
  ["JS", { lc: 1, type: "secret", id: ["HOME"] }],
  ["Python", { lc: 1, type: "secret", id: ["HOME"] }],
])("leaves a record of %s as it is: %j", (language, record) => {
  expect(decode({ type: "json", data: JSON.stringify(record) }, language)).toStrictEqual(record);
});

it("gives the arguments of a call that Python would make", () => {
  const call = { lc: 2, type: "constructor", id: ["os", "system"], args: ["date"] };
  expect(decode({ type: "json", data: JSON.stringify(call) }, "Python")).toBe("date");
});

it.each([
  [[0xdd, 0xff, 0xff, 0xff, 0xff, 1], "cut short"],
  [[0xc7, 9, 0], "cut short"],
  [[1, 2], "after the end"],
])("refuses the msgpack %j", (bytes, message) => {
  expect(() => decode({ type: "msgpack", data: new Uint8Array(bytes) }, "Python")).toThrow(message);
});
