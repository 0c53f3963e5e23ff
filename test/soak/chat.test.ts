import { expect, inject, it } from "vitest";
import { OPERATIONS_PER_CHAT, simulateChat } from "../simulation/chat/chat.js";

const { firstSeed, operations }: Record<string, number> = inject("chat");
// CHAT_SEEDS=1000-1999 plays a part of the soak.
const [first, last] = process.env.CHAT_SEEDS?.split("-").map(Number) ?? [
  firstSeed,
  firstSeed + Math.ceil(operations / OPERATIONS_PER_CHAT) - 1,
];

it(`plays the chats of the seeds ${first} to ${last}`, async () => {
  expect(last).toBeGreaterThanOrEqual(first);
  const failed: number[] = [];
  for (let seed = first; seed <= last; seed++) {
    const chats = seed - first + 1;
    await simulateChat(seed).catch((error) => {
      failed.push(seed);
      console.log(error.message);
    });
    if (chats % 125 === 0) console.log(`Seeds ${first} to ${seed}: ${chats * OPERATIONS_PER_CHAT} operations`);
  }
  expect(failed).toEqual([]);
});
