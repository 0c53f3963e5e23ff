import { Document } from "@langchain/core/documents";
import { HumanMessage } from "@langchain/core/messages";
import { ChatPromptValue, ImagePromptValue, StringPromptValue } from "@langchain/core/prompt_values";
import { ChatMessagePromptTemplate, ChatPromptTemplate, PromptTemplate } from "@langchain/core/prompts";
import { RunnablePassthrough } from "@langchain/core/runnables";
import { MemorySaver } from "@langchain/langgraph/web";
import { expect, it } from "vitest";
import { at, checkpoint, listIds, put, valuesAt, whole } from "../support/checkpoints.js";
import type { Harness } from "../support/harness.js";
import { OLDEST } from "../support/versions.js";

class Vault {
  #cents = 5;
  open() {
    return this.#cents;
  }
}

class Greeter {
  greet() {}
}

function cyclic() {
  const node = {};
  node.self = node;
  return node;
}

async function roundTrip(saver, value) {
  await put(saver, at("t"), "c", { held: { value } });
  return (await valuesAt(saver, at("t"))).held.value;
}

const SAME = Symbol("the value that was put");
const REFUSED = "unsupported_value";

/** Each value, with what MemorySaver and these savers give back. docs/savers.md has the same table. */
const VALUES = [
  ["a Date", new Date(0), "1970-01-01T00:00:00.000Z", SAME],
  ["a URL", new URL("https://example.com/"), "https://example.com/", SAME],
  ["NaN", Number.NaN, null, SAME],
  ["Infinity", Infinity, null, SAME],
  ["a BigInt", 1n, "throws", SAME],
  ["a Float32Array", new Float32Array([1]), { 0: 1 }, SAME],
  ["a Blob", new Blob(["a"]), {}, SAME],
  ["a TypeError", new TypeError("no"), OLDEST ? expect.any(Object) : new Error("no"), SAME],
  ["a function", () => {}, undefined, REFUSED],
  ["a promise", Promise.resolve(), {}, REFUSED],
  ["private fields", new Vault(), {}, REFUSED],
  ["a cycle", cyclic(), { self: "[Circular]" }, REFUSED],
  ["a class with no data", new Greeter(), {}, {}],
  [
    "a Document",
    new Document({ pageContent: "a" }),
    ...Array(2).fill({ pageContent: "a", metadata: {}, id: undefined }),
  ],
];

/** What someone who switches from MemorySaver finds, checked on both. */
export function switchingSuite(harness: Harness): void {
  const both = async (call) => [await call(new MemorySaver()), await call((await harness.open()).saver())];

  it.each(VALUES)("stores %s as documented", async (_, value, theirs, ours) => {
    const results = await both((saver) => roundTrip(saver, value).catch((error) => error.code ?? "throws"));
    expect(results).toStrictEqual([theirs, ours === SAME ? value : ours]);
  });

  it.each([
    ["StringPromptValue", () => new StringPromptValue("Hello")],
    ["ChatPromptValue", () => new ChatPromptValue([new HumanMessage("Hello")])],
    ["ImagePromptValue", () => new ImagePromptValue({ url: "https://example.com/a.png", detail: "low" })],
  ])("revives a %s", async (_, make) => {
    const revived = await roundTrip((await harness.open()).saver(), make());
    expect(revived).toBeInstanceOf(make().constructor);
    expect([String(revived), JSON.stringify(revived.toChatMessages()[0].content)]).toEqual([
      String(make()),
      JSON.stringify(make().toChatMessages()[0].content),
    ]);
  });

  it.each([
    ["an f-string", () => PromptTemplate.fromTemplate("Hi {name}")],
    ["mustache", () => PromptTemplate.fromTemplate("Hi {{name}}", { templateFormat: "mustache" })],
    ["a partial variable", () => PromptTemplate.fromTemplate("{word} {name}").partial({ word: "Hi" })],
    [
      "every kind of message",
      () =>
        ChatPromptTemplate.fromMessages([
          ["system", "Greet {name}"],
          ["placeholder", "{history}"],
          ["ai", "Hi {name}"],
          ChatMessagePromptTemplate.fromTemplate("I am {name}", "critic"),
          new HumanMessage("Fixed"),
          [
            "human",
            [{ text: "See {name}" }, { image_url: "https://example.com/{name}" }, { type: "file", id: "{name}" }],
          ],
        ]),
    ],
  ])("revives a prompt template with %s", async (_, make) => {
    const saver = (await harness.open()).saver();
    const format = async (template) => {
      const value = await template.invoke({ name: "Ada", history: [new HumanMessage("Earlier")] });
      return value.toChatMessages().map(({ type, content }) => [type, content]);
    };
    const twice = await roundTrip(saver, await roundTrip(saver, await make()));
    expect(await format(twice)).toEqual(await format(await make()));
  });

  it("refuses any other runnable, where MemorySaver revives some", async () => {
    const results = await both((saver) => roundTrip(saver, new RunnablePassthrough()).catch((error) => error));
    expect(results[0]).toBeInstanceOf(RunnablePassthrough);
    expect(results[1]).toMatchObject({ code: "unsupported_value", message: expect.stringContaining("runnable") });
  });

  it("keeps the values of a first checkpoint that is put without newVersions", async () => {
    const valuesOf = async (saver) => valuesAt(saver, await saver.put(at("t"), checkpoint("c", { a: 1 }), {}));
    expect(await both(valuesOf)).toEqual([{ a: 1 }, { a: 1 }]);
  });

  it("takes the checkpoint that was put last for the latest, whatever its id", async () => {
    const latest = async (saver) => {
      await put(saver, await put(saver, at("t"), "b"), "a");
      return (await saver.getTuple(at("t"))).checkpoint.id;
    };
    expect(await both(latest)).toEqual(["b", "a"]);
  });

  it("lists the namespaces of a thread merged, and filters by deep equality", async () => {
    const lists = async (saver) => {
      await put(saver, at("t"), "a", {}, { tags: ["x"] });
      await put(saver, at("t", undefined, "sub:1"), "b");
      return [await listIds(saver, whole("t")), await listIds(saver, whole("t"), { filter: { tags: ["x"] } })];
    };
    expect(await both(lists)).toEqual([
      [["a", "b"], []],
      [["b", "a"], ["a"]],
    ]);
  });
}
