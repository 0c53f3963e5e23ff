// One unfinished step that several synced stores show, and the ways to continue it.
import { Command } from "@langchain/langgraph/web";
import { durableThread, interrupt } from "langgraph-checkpoint-edge/agent";
import { at } from "./checkpoints.js";
import type { Harness } from "./harness.js";
import { chain, THREAD } from "./runs.js";
import { openWorld, syncAll } from "./sync.js";

export const graphOf = (builder, { saver }, options?) => builder.compile({ checkpointer: saver, ...options });
export const threadOf = (builder, side, options?) =>
  durableThread(graphOf(builder, side, options), THREAD, { retry: false, onUnfinished: "supersede" });
export const answer = async (thread, value = "yes") =>
  thread.answer({ [(await thread.status()).interrupts[0].id]: value });

export const plainly = (durability) => ({
  start: (builder, side, options?) =>
    graphOf(builder, side, options).invoke({ log: ["hi"] }, { ...at(THREAD), durability }),
  answer: (builder, side, options?) =>
    graphOf(builder, side, options).invoke(new Command({ resume: "yes" }), { ...at(THREAD), durability }),
  resume: (builder, side, options?) => graphOf(builder, side, options).invoke(null, { ...at(THREAD), durability }),
  lost: "conflict",
});

/** Every side shows one approval. `paying.hold` can hold the payment. */
export async function openApproval(harness: Harness, options?) {
  const world = await openWorld(harness, options);
  const paying = { count: 0, hold: undefined };
  const pay = async (config) => {
    interrupt(config, "pay?");
    paying.count++;
    await paying.hold?.pass();
  };
  const builder = chain({ pay });
  await threadOf(builder, world.a).invoke({ log: [] });
  await syncAll(world.a, world.b);
  return { ...world, builder, paying };
}
