import { invalidArgument } from "../base/errors.js";

// A wait ends its node by throwing, and `Promise.race` and `Promise.all` both pass on the first error. A node could then go on
// only by its first wait, which is wrong for a race. So the waits that begin together are told apart by their handlers:
// `Promise.all` gives all its promises the same one for errors, and `Promise.race` also the same one for values.

const HIDDEN =
  "A node began several waits at once, inside other functions or promises, where a race would never end. Pass sleep and " +
  "waitForEvent straight to Promise.race or Promise.all, or await one after another. For an event or a time, use timeoutMs.";
const LOST = "This wait has lost a race, and is over. Call sleep or waitForEvent again to go on waiting.";

/** One call of `then`, and the promise that it gave. */
interface Handlers {
  readonly onValue: unknown;
  readonly onError: unknown;
  readonly next: Promise<unknown>;
}

interface Member<Wait> {
  readonly wait: Wait;
  readonly handlers: readonly Handlers[];
  readonly settle: (outcome: Promise<unknown>) => void;
}

/** Waits for the first of some waits to end, and gives its place among them and its value. */
type First<Wait> = (waits: readonly Wait[]) => Promise<{ readonly index: number; readonly payload?: unknown }>;

/** Lists the handlers of a promise, and of those that follow from it. `await` shows none. */
function watched(promise: Promise<unknown>, handlers: Handlers[]): Promise<unknown> {
  const then = promise.then.bind(promise);
  const listing: typeof then = (onValue, onError) => {
    const next = then(onValue, onError);
    handlers.push({ onValue, onError, next });
    return watched(next, handlers) as typeof next;
  };
  // oxlint-disable-next-line unicorn/no-thenable -- A subclass would not do, since `Promise.race` wraps its instances.
  return Object.defineProperty(promise, "then", { value: listing });
}

/** For each member, its handlers that have these parts in common with those of all the others. */
function shared<Wait>(members: readonly Member<Wait>[], ...parts: (keyof Handlers)[]): Handlers[] | undefined {
  for (const first of members[0]?.handlers ?? []) {
    const isSame = (each: Handlers): boolean => parts.every((part) => first[part] && each[part] === first[part]);
    const found = members.flatMap(({ handlers }) => handlers.find(isSame) ?? []);
    if (found.length === members.length) return found;
  }
  return undefined;
}

async function race<Wait>(members: readonly Member<Wait>[], handlers: Handlers[], first: First<Wait>): Promise<void> {
  const { index, payload } = await first(members.map(({ wait }) => wait));
  members[index]?.settle(Promise.resolve(payload));
  // The others fail only once the race has its result. Left pending, they would hang whoever awaits them later.
  await handlers[index]?.next;
  throw invalidArgument(LOST);
}

function begin<Wait>(members: readonly Member<Wait>[], first: First<Wait>): void {
  const settleAll = (outcome: Promise<unknown>): void => members.forEach(({ settle }) => settle(outcome));
  const racing = members.length > 1 && shared(members, "onValue", "onError");
  if (racing) return void race(members, racing, first).catch((error: unknown) => settleAll(Promise.reject(error)));
  if (members.length > 1 && !shared(members, "onError")) return settleAll(Promise.reject(invalidArgument(HIDDEN)));
  for (const { wait, settle } of members) settle(first([wait]).then(({ payload }) => payload));
}

/** By their config: the waits that are about to begin. Each call of a tool has a config of its own. */
const gathering = /* @__PURE__ */ new WeakMap<object, Member<unknown>[]>();

/** Resolves to the value of a wait, which begins with the others that its caller makes before it next awaits. */
export function together<Wait>(config: object, wait: Wait, first: First<Wait>): Promise<unknown> {
  const members = (gathering.get(config) ?? []) as Member<Wait>[];
  if (members.length === 0) {
    gathering.set(config, members);
    void Promise.resolve().then(() => (gathering.delete(config), begin(members, first)));
  }
  const handlers: Handlers[] = [];
  const promise = new Promise((resolve, reject) => {
    members.push({ wait, handlers, settle: (outcome) => void outcome.then(resolve, reject) });
  });
  // A node that awaits its waits in turn ends at the first, and never comes to the others.
  promise.catch(() => {});
  return watched(promise, handlers);
}
