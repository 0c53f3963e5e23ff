import { EdgeStore } from "langgraph-checkpoint-edge";
import { text } from "../../support/checkpoints.js";
import { isInjected } from "./runs.js";

export const MEMORY = ["memory"];

/** Puts or deletes an item that all sides contend for, or puts one under a key of its own. */
export async function changeItem({ world, site, process, random }) {
  const { ledger } = world;
  const mark = world.newMark();
  const key = random.pick(["a", "a", "b", mark]);
  const value =
    key !== mark && random.below(4) === 0
      ? null
      : { mark, text: `${mark} item ${text(1, random.pick([10, 10, 9000]))}` };
  const seen = (await new EdgeStore(site.saver).get(MEMORY, key))?.value.mark;
  if (!value) {
    ledger.deletedItems.add(key);
    ledger.items.delete(key);
  }
  const { erasures } = ledger;
  const call = async () => {
    await new EdgeStore(process.saver).batch([{ namespace: MEMORY, key, value }]);
    if (process.isDead || ledger.erasures !== erasures) return;
    if (seen && (value || (await site.format()).role !== "astray")) ledger.replaced.add(seen);
    if (!ledger.deletedItems.has(key)) ledger.items.add(key);
  };
  void world.track(site, process, `${value ? `put ${mark} at` : "delete"} the item ${key}`, call, isInjected);
}
