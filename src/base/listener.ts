/**
 * Returns the function that calls a listener, unless `isOver`. If its promise settles after that of a later call, it is
 * called once more, since it may have shown an older read last.
 */
export function tellerOf(listener: () => unknown, isOver: () => boolean): () => void {
  let calls = 0;
  let newestSettled = 0;
  function call(): void {
    if (isOver()) return;
    const own = ++calls;
    void Promise.resolve(listener()).finally(() => (own < newestSettled ? tell() : (newestSettled = own)));
  }
  // On its own, so that a listener that throws is reported as such, and does not end the subscription.
  const tell = (): void => queueMicrotask(call);
  return tell;
}
