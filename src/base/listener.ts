/**
 * Returns the function that calls a listener, unless `isOver`. If its promise settles after that of a later call, and no
 * other is under way, it is called once more, since it may have shown an older read last.
 */
export function tellerOf(listener: () => unknown, isOver: () => boolean): () => void {
  let calls = 0;
  let newestSettled = 0;
  function call(): void {
    if (isOver()) return;
    const own = ++calls;
    void Promise.resolve(listener()).finally(() => {
      if (own > newestSettled) newestSettled = own;
      // A later call that is still under way will have the last word by itself.
      else if (newestSettled === calls) tell();
    });
  }
  // On its own, so that a listener that throws is reported as such, and does not end the subscription.
  const tell = (): void => queueMicrotask(call);
  return tell;
}
