import { expect, it } from "vitest";
import { simulateChat } from "../simulation/chat/chat.js";

const RARE_SEEDS = [
  148, // Retention takes the message of a run's error, which is then read.
  1015, // A prune takes a run's last checkpoint while its result is being read.
  1450, // The store fails in a subagent, and the agent hands that error to its model.
  1741, // A run is closed just after its subagent has returned.
  2884, // A rollback arrives while a run that has failed is closing its log.
  4075, // The commit that starts a run seems to fail for longer than its lease, and another call takes over.
  4173, // A rollback takes the checkpoint that new input is being checked against.
  4308, // A run that is being rolled back starts a subagent, whose memory it would close.
  5559, // A step's writes are stored and its checkpoint is not, so that only they hold an input.
];
// CHAT_SEED replays one chat, such as one that failed in the soak.
const seeds = process.env.CHAT_SEED ? [Number(process.env.CHAT_SEED)] : [...Array(24).keys(), ...RARE_SEEDS];

it.each(seeds)("keeps a chat whole, whatever its user does (seed %i)", async (seed) => {
  expect((await simulateChat(seed)).at(-1)).toMatch(/last \[\d+\] ended$/);
});

it.each(seeds.slice(0, 3))("replays a chat from its seed (%i)", async (seed) => {
  expect(await simulateChat(seed)).toEqual(await simulateChat(seed));
});
