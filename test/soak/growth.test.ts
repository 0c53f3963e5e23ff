import { InMemorySaver } from "langgraph-checkpoint-edge/memory";
import { expect, it } from "vitest";
import { assertSameMessages, chat, expectedMessages } from "../support/chat-workload.js";

it("with the real graph, stores as many bytes a turn at 2,000 turns as at 200, within 10%", async () => {
  const saver = new InMemorySaver();
  const thread = chat(saver);
  await thread.play(200);
  const early = (await saver.usage()).bytes / 200;
  await thread.play(2000, 201);
  const late = (await saver.usage()).bytes / 2000;

  assertSameMessages(await thread.read(), expectedMessages(2000));
  expect(Math.abs(late / early - 1)).toBeLessThanOrEqual(0.1);
});
