// How the inspector accounts for a thread's bytes.
import { describe, expect, it } from "vitest";
import { InMemorySaver } from "../../adapters/memory/index.js";
import { durableThread } from "../../src/agent/index.js";
import { at, idOf, put, text } from "../support/checkpoints.js";
import { chatOn, readerOf, threadId } from "../support/inspector.js";

describe("the chart", () => {
  it.each([{}, { encryption: { key: new Uint8Array(32) } }])(
    "adds up to usage, and finds the large message (%o)",
    async (options) => {
      const saver = new InMemorySaver(options);
      const thread = durableThread(chatOn(saver), threadId);
      for (let turn = 0; turn < 20; turn++) {
        await thread.invoke({ messages: turn === 5 ? `The scan: ${text(turn, 400_000)}` : text(turn, 300) });
      }
      const space = await readerOf(saver).space({ threadId });
      const { bytes } = await saver.usage(threadId);
      expect(space.bytes).toBe(bytes);
      expect([...space.channels, ...space.overhead].reduce((sum, share) => sum + share.bytes, 0)).toBe(bytes);
      expect(space.channels[0].name).toBe("messages");
      expect(space.largest[0]).toMatchObject({
        channel: "messages",
        name: expect.stringMatching(/^human: The scan: /),
      });
      expect(space.largest[0].bytes).toBeGreaterThan(0.8 * bytes);
      // The large message is in the 45 checkpoints from its input on, and in one write.
      expect(space.unsharedBytes / (46 * 400_000)).toBeCloseTo(1, 1);
    },
  );

  it("tells channels apart, and counts history that the state no longer has", async () => {
    const saver = new InMemorySaver();
    let parent = at(threadId);
    for (let i = 0; i < 10; i++)
      parent = await put(saver, parent, idOf(i), { draft: text(i, 5000), fixed: text(99, 5000) });
    const [draft, fixed] = (await readerOf(saver).space({ threadId })).channels;
    expect([draft.name, fixed.name, Math.round(draft.bytes / fixed.bytes)]).toEqual(["draft", "fixed", 10]);
  });
});
