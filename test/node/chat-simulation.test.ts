import { expect, it } from "vitest";
import { simulateChat } from "../simulation/chat/chat.js";

// CHAT_SEED replays one chat, such as one that failed in the soak.
const seeds = process.env.CHAT_SEED ? [Number(process.env.CHAT_SEED)] : Array.from({ length: 24 }, (_, i) => i);

it.each(seeds)("keeps a chat whole, whatever its user does (seed %i)", async (seed) => {
  expect((await simulateChat(seed)).at(-1)).toMatch(/last \[\d+\] ended$/);
});

it.each(seeds.slice(0, 3))("replays a chat from its seed (%i)", async (seed) => {
  expect(await simulateChat(seed)).toEqual(await simulateChat(seed));
});
