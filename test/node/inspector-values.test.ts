// How the inspector shows a checkpoint's values.
import { HumanMessage, RemoveMessage } from "@langchain/core/messages";
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { InMemorySaver, MemoryBackend } from "../../adapters/memory/index.js";
import { EdgeSaver } from "../../src/index.js";
import { at, idOf, put, text } from "../support/checkpoints.js";
import { counter, deltaLog, run, says, sequence } from "../support/graphs.js";
import { latest, lines, readerOf, sections, threadId } from "../support/inspector.js";

describe("a checkpoint", () => {
  async function changes(before, after) {
    const saver = new InMemorySaver();
    await put(saver, await put(saver, at(threadId), idOf(1), before), idOf(2), after);
    const reader = readerOf(saver);
    return (await sections(reader, await latest(reader)))["What changed"];
  }
  const human = (id, content = id) => new HumanMessage({ id, content });

  it.each([
    [{ n: 1 }, { n: 1 }, []],
    [{ n: 1, gone: true }, { n: 2 }, ["− n 1", "+ n 2", "− gone true"]],
    [{ files: { a: "x", b: "y" } }, { files: { b: "y", a: "z" } }, ['− files.a "x"', '+ files.a "z"']],
    [{ m: [human("a"), human("b")] }, { m: [human("b"), human("c")] }, ["− m[0] human a", "+ m[1] human c"]],
    [
      { m: [human("a"), human("b")] },
      { m: [human("a", "new"), human("b")] },
      ['− m[0].content "a"', '+ m[0].content "new"'],
    ],
    [{ l: [1, 1] }, { l: [1, 1, 1] }, ["+ l[2] 1"]],
    [{ l: [1, 2] }, { l: [2, 1] }, ["− l [1, 2]", "+ l [2, 1]"]],
    [
      { d: new Date(0) },
      { d: new Date(1000) },
      ['− d Date "1970-01-01T00:00:00.000Z"', '+ d Date "1970-01-01T00:00:01.000Z"'],
    ],
  ])("shows what changed from %o to %o", async (before, after, expected) => {
    expect(await changes(before, after)).toEqual(expected);
  });

  it("shows every type as data, also one that the saver lacks", async () => {
    class Money {
      cents = 250n;
    }
    const types = [
      {
        name: "Money",
        test: (value) => value instanceof Money,
        encode: ({ cents }) => ({ cents }),
        decode: () => new Money(),
      },
    ];
    const backend = new MemoryBackend();
    const error = Object.assign(new TypeError("Bad"), { stack: "" });
    const values = {
      money: new Money(),
      map: new Map([[1, -0]]),
      bytes: Uint8Array.of(1, 255),
      nan: NaN,
      error,
      gone: new RemoveMessage({ id: "x" }),
    };
    await put(new EdgeSaver(backend, { types }), at(threadId), idOf(1), values);
    await new EdgeSaver(backend, { types }).updateThread(threadId, { title: "Prices", price: new Money() });
    const reader = readerOf(new EdgeSaver(backend));
    const subject = await latest(reader);
    expect((await sections(reader, subject)).State).toEqual([
      "money Money {cents: 250n}",
      "map Map [[1, -0]]",
      "bytes Uint8Array 2 B",
      "nan NaN",
      'error Error {name: "TypeError", message: "Bad", stack: ""}',
      "gone remove",
    ]);
    expect(await reader.value({ subject, path: [2, 2] })).toMatchObject({ text: "01ff" });
    expect((await sections(reader, { kind: "thread", threadId })).Metadata).toContain("price Money {cents: 250n}");
  });

  it.each([true, false])("opens what a serde stored (the saver has it: %s)", async (hasSerde) => {
    const [backend, { serde }] = [new MemoryBackend(), new MemorySaver()];
    await counter(new EdgeSaver(backend, { serde })).invoke({ log: ["in"] }, run());
    const reader = readerOf(new EdgeSaver(backend, hasSerde ? { serde } : {}));
    expect((await sections(reader, await latest(reader))).State).toEqual([expect.stringMatching(/^log \["in", /)]);
  });

  it("shows a DeltaChannel as what it is rebuilt from, and its writes as the change", async () => {
    const saver = new InMemorySaver();
    await sequence(deltaLog(), { a: says("a"), b: says("b") })
      .compile({ checkpointer: saver })
      .invoke({ log: ["in"] }, run());
    const reader = readerOf(saver);
    expect(await sections(reader, await latest(reader))).toMatchObject({
      "What changed": ['+ log "b"'],
      State: ['log DeltaChannel {writes: [["in"], ["a"], ["b"]]}'],
    });
  });

  it("gives a large state in small answers, through which all of it can be reached", async () => {
    const saver = new InMemorySaver();
    const long = text(1, 3_000_000);
    await put(saver, at(threadId), idOf(1), {
      list: Array.from({ length: 5000 }, (_, i) => ({ i, text: text(i, 2000) })),
      long,
    });
    const reader = readerOf(saver);
    const subject = await latest(reader);
    expect(JSON.stringify(await reader.value({ subject, path: [] })).length).toBeLessThan(30_000);
    expect(await reader.value({ subject, path: [2, 0] })).toMatchObject({ from: 4950, total: 5000 });
    expect(lines(await reader.value({ subject, path: [2, 0, 7] }))[0]).toBe("i 7");
    expect((await reader.value({ subject, path: [2, 1], from: 2_990_000 }))?.text).toBe(long.slice(2_990_000));
    expect(await reader.value({ subject, path: [2, 9] })).toBeNull();
  });
});
