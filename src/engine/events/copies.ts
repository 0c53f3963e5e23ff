import { type Data, fieldOf, Node } from "../../codec/data.js";
import { LIST } from "../../codec/tags.js";

// A run's state repeats in each of its events. The log's copy of an unchanged item is the same object from one event to the
// next, so a reader can reuse what it has made of that item.

const MIN_SIZE = 4096;

const copies = /* @__PURE__ */ new WeakMap<readonly unknown[], readonly Data[]>();

/** The items of a long list in an event's state, as they were at that event. */
export function copiesOf(list: readonly unknown[]): readonly Data[] | undefined {
  return copies.get(list);
}

/** The same state, with new arrays for its long lists, which no node can change. `copy` is the log's. */
export function withCopies(state: unknown, copy: Data): unknown {
  if (typeof state !== "object" || state === null || Object.getPrototypeOf(state) !== Object.prototype) return state;
  const fields = Object.entries(state).map(([name, value]: [string, unknown]) => {
    const items = fieldOf(copy, name);
    if (!Array.isArray(value) || !(items instanceof Node) || items.tag !== LIST || items.size < MIN_SIZE)
      return [name, value];
    const own = value.slice();
    copies.set(own, items.values);
    return [name, own];
  });
  return Object.fromEntries(fields);
}
