// What a prune keeps, as "Prune" in docs/threads.md says it.
import { hasMemory } from "./model.js";

/** The last root checkpoints, and all that they need. `alsoKept` judges the other subgraph checkpoints. */
function keep(model, keepLast, alsoKept) {
  const { stored } = model;
  const roots = model.storedIn("").slice(-keepLast);
  if (roots.length === 0) return new Set(stored.map(({ id }) => id));
  const ran = stored.filter(
    (each) => each.ns !== "" && (roots.some(({ id }) => id === each.parents[""]) || alsoKept(each, roots[0])),
  );
  const calls = stored.filter(({ ns }) => !hasMemory(ns) && ran.some((each) => each.ns === ns));
  // The next call reads the latest memory, and a replay reads the memory from before its checkpoint.
  const memories = [...new Set(stored.map(({ ns }) => ns).filter(hasMemory))].flatMap((ns) => [
    model.storedIn(ns).at(-1),
    ...roots.flatMap((root) => model.lastBefore(ns, root) ?? []),
  ]);
  const kept = [...roots, ...ran, ...calls, ...memories];
  return new Set([...kept, ...kept.flatMap((each) => model.ancestorsReplayed(each))].map(({ id }) => id));
}

/**
 * The ids that no prune may remove. That includes a subgraph whose root checkpoint is still on its way, unless another
 * run has since taken the thread past it.
 */
export function mustKeep(model, keepLast) {
  return keep(model, keepLast, ({ parents, serial, run }, oldest) => {
    const awaitsRoot = !model.checkpoints.some(({ id }) => id === parents[""]);
    return awaitsRoot && (serial > oldest.serial || (run === oldest.run && parents[""] > oldest.id));
  });
}

/** The ids that a prune may leave. A store cannot tell a pruned root from a late one, so there it may go by age. */
export function mayKeep(model, keepLast) {
  const { stored } = model;
  return keep(model, keepLast, (checkpoint, oldest) => {
    const { ns, parents, serial } = checkpoint;
    const listedLater = stored.indexOf(checkpoint) > stored.indexOf(oldest);
    if (stored.some(({ id }) => id === parents[""])) return hasMemory(ns) && listedLater;
    return listedLater || serial > oldest.serial || parents[""] > oldest.id;
  });
}
