import { isGraphInterrupt } from "@langchain/langgraph/web";
import { invalidArgument } from "../base/errors.js";
import { isCalledByRace, type Pair, watchRivals } from "./rivals.js";

// A wait ends its node by throwing, and `Promise.race` and `Promise.all` both pass on the first error. A node could then go on
// only by its first wait, which is wrong for a race. So the waits that begin together are told apart by their handlers:
// `Promise.all` gives all its promises the same one for errors, and `Promise.race` also the same one for values.

const HIDDEN =
  "A node began several waits at once, inside other functions or promises, where a race would never end. Pass sleep and " +
  "waitForEvent straight to Promise.race or Promise.all, or await one after another. For an event or a time, use timeoutMs.";
const RIVAL =
  "A wait can race only the waits that begin with it, and no other promise, such as a fetch or a timer: a wait ends its node, " +
  "so that promise could never win. Await it before the wait, or have it call sendEvent. For a time, use sleep or timeoutMs.";
const LOST = "This wait has lost a race, and is over. Call sleep or waitForEvent again to go on waiting.";

/** One call of `then`, and the promise that it gave. */
interface Handlers extends Pair {
  readonly next: Promise<unknown>;
}

interface Member<Wait> {
  readonly wait: Wait;
  readonly handlers: readonly Handlers[];
  readonly settle: (outcome: Promise<unknown>) => void;
}

/** Waits for the first of some waits to end, and gives its place among them and its value. */
type First<Wait> = (waits: readonly Wait[]) => Promise<{ readonly index: number; readonly payload?: unknown }>;

function refuseLateRace(error: unknown): never {
  throw isGraphInterrupt(error) ? invalidArgument(RIVAL) : error;
}

/** Lists the handlers of a promise, and of those that follow from it. `await` shows none. */
function watched(promise: Promise<unknown>, handlers: Handlers[], hasBegun: () => boolean): Promise<unknown> {
  const then = promise.then.bind(promise);
  const listing: typeof then = (onValue, onError) => {
    if (hasBegun() && isCalledByRace()) return then(undefined, refuseLateRace).then(onValue, onError);
    const next = then(onValue, onError);
    handlers.push({ onValue, onError, next });
    return watched(next, handlers, hasBegun) as typeof next;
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

/** Whether a race has one of these waits, and one of the ordinary promises that were given `rivals`. */
function hasRival<Wait>(members: readonly Member<Wait>[], rivals: readonly Pair[]): boolean {
  const isShared = ({ onValue, onError }: Pair): unknown =>
    onValue && onError && rivals.some((each) => each.onValue === onValue && each.onError === onError);
  return members.some(({ handlers }) => handlers.some(isShared));
}

async function race<Wait>(members: readonly Member<Wait>[], handlers: Handlers[], first: First<Wait>): Promise<void> {
  const { index, payload } = await first(members.map(({ wait }) => wait));
  members[index]?.settle(Promise.resolve(payload));
  // The others fail only once the race has its result. Left pending, they would hang whoever awaits them later.
  await handlers[index]?.next;
  throw invalidArgument(LOST);
}

function begin<Wait>(members: readonly Member<Wait>[], rivals: readonly Pair[], first: First<Wait>): void {
  const settleAll = (outcome: Promise<unknown>): void => members.forEach(({ settle }) => settle(outcome));
  const isHidden = members.length > 1 && !shared(members, "onError");
  if (isHidden || hasRival(members, rivals))
    return settleAll(Promise.reject(invalidArgument(isHidden ? HIDDEN : RIVAL)));
  const racing = members.length > 1 && shared(members, "onValue", "onError");
  if (racing) return void race(members, racing, first).catch((error: unknown) => settleAll(Promise.reject(error)));
  for (const { wait, settle } of members) settle(first([wait]).then(({ payload }) => payload));
}

/** By their config: the waits that are about to begin. Each call of a tool has a config of its own. */
const gathering = /* @__PURE__ */ new WeakMap<object, Member<unknown>[]>();

/** Resolves to the value of a wait, which begins with the others that its caller makes before it next awaits. */
export function together<Wait>(config: object, wait: Wait, first: First<Wait>): Promise<unknown> {
  const members = (gathering.get(config) ?? []) as Member<Wait>[];
  if (members.length === 0) {
    gathering.set(config, members);
    void Promise.resolve().then(() => (gathering.delete(config), begin(members, rivals(), first)));
    const rivals = watchRivals();
  }
  const handlers: Handlers[] = [];
  const promise = new Promise((resolve, reject) => {
    members.push({ wait, handlers, settle: (outcome) => void outcome.then(resolve, reject) });
  });
  // A node that awaits its waits in turn ends at the first, and never comes to the others.
  promise.catch(() => {});
  return watched(promise, handlers, () => gathering.get(config) !== members);
}
