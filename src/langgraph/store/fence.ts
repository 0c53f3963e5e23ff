import type { BaseStore, Operation } from "@langchain/langgraph-checkpoint";

// LangGraph gives a store no config, so a batch cannot name its run. The run gets a view of the store that marks each.

/** Throws if the run may no longer write. */
type Check = () => Promise<unknown>;

const checks = /* @__PURE__ */ new WeakMap<readonly Operation[], Check>();
const fenceable = /* @__PURE__ */ new WeakSet<BaseStore>();

/** Says that a store calls `checkOf` before it writes. */
export function allowFence(store: BaseStore): void {
  fenceable.add(store);
}

export function checkOf(operations: readonly Operation[]): Check | undefined {
  return checks.get(operations);
}

/** A view of an `EdgeStore` whose batches write only after `check`, or `undefined` for any other store. */
export function fencedStore(store: BaseStore | undefined, check: Check): BaseStore | undefined {
  if (!store || !fenceable.has(store)) return undefined;
  const batch = (operations: Operation[]): Promise<unknown> => {
    checks.set(operations, check);
    return store.batch(operations);
  };
  return new Proxy(store, {
    get(target, name) {
      const member: unknown = name === "batch" ? batch : Reflect.get(target, name);
      return typeof member === "function" && name !== "constructor" ? member.bind(target) : member;
    },
  });
}
