/** Does the work while no other tab holds this lock. Over plain HTTP, a browser has no locks. */
export function exclusively<T>(name: string, work: () => Promise<T>): Promise<T> {
  return navigator.locks?.request(name, work) ?? work();
}

export async function isLocked(name: string): Promise<boolean> {
  return (await navigator.locks?.query())?.held?.some((lock) => lock.name === name) ?? false;
}
