// `Promise.race` shows a promise nothing of the others in its list. It does pass each of them through `Promise.resolve`,
// and then calls its `then`. So both are watched, from a call of a wait until that wait begins, which is the next microtask.

/** The handlers of one call of `then`. */
export interface Pair {
  readonly onValue: unknown;
  readonly onError: unknown;
}

type Listener = (pair: Pair) => void;

const listeners = /* @__PURE__ */ new Set<Listener>();
let restore: (() => void) | undefined;

function watch(): () => void {
  const resolve = Reflect.get(Promise, "resolve");
  const marked: Promise<unknown>[] = [];
  let isOver = false;
  function then(this: Promise<unknown>, onValue: unknown, onError: unknown): unknown {
    for (const listener of listeners) listener({ onValue, onError });
    return Object.getPrototypeOf(this).then.call(this, onValue, onError);
  }
  function marking(this: unknown, value: unknown): Promise<unknown> {
    const promise: Promise<unknown> = Reflect.apply(resolve, this, [value]);
    // A wait has a `then` of its own.
    if (isOver || Object.hasOwn(promise, "then")) return promise;
    // oxlint-disable-next-line unicorn/no-thenable -- It is a promise already.
    if (Reflect.defineProperty(promise, "then", { value: then, configurable: true })) marked.push(promise);
    return promise;
  }
  Reflect.set(Promise, "resolve", marking);
  return () => {
    // Another copy of this package may have wrapped it since, and will then put ours back.
    isOver = true;
    if (Promise.resolve === marking) Reflect.set(Promise, "resolve", resolve);
    for (const promise of marked) Reflect.deleteProperty(promise, "then");
  };
}

/** Lists the handlers that `Promise.race` and its like give to ordinary promises, until the returned function is called. */
export function watchRivals(): () => Pair[] {
  const pairs: Pair[] = [];
  const listener: Listener = (pair) => void pairs.push(pair);
  if (listeners.size === 0) restore = watch();
  listeners.add(listener);
  return () => {
    listeners.delete(listener);
    if (listeners.size === 0) restore?.();
    return pairs;
  };
}

/** For a race that is made later, only the stack tells. Firefox leaves the frame out. */
export function isCalledByRace(): boolean {
  return /^\s*at (\w+\.)?race \(<anonymous>\)|^race@\[native code\]/m.test(new Error().stack ?? "");
}
