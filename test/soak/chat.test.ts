import { expect, inject, it } from "vitest";
import { OPERATIONS_PER_CHAT, simulateChat } from "../simulation/chat/chat.js";

const { firstSeed, operations }: Record<string, number> = inject("chat");

it(`plays ${operations} operations on chats from seed ${firstSeed} on`, async () => {
  const failed: number[] = [];
  for (let chats = 1; chats <= Math.ceil(operations / OPERATIONS_PER_CHAT); chats++) {
    const seed = firstSeed + chats - 1;
    await simulateChat(seed).catch((error) => {
      failed.push(seed);
      console.log(error.message);
    });
    if (chats % 125 === 0) console.log(`Seeds ${firstSeed} to ${seed}: ${chats * OPERATIONS_PER_CHAT} operations`);
  }
  expect(failed).toEqual([]);
});
