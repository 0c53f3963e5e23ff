const METHODS = ["get", "getAll", "getAllKeys", "getAllRecords", "openCursor", "put", "delete"];

/** Counts the page's IndexedDB requests in `cost.roundTrips`, until the function that it returns is called. */
export function countRequests(cost: { roundTrips: number }): () => void {
  const { prototype } = IDBObjectStore;
  const real = Object.fromEntries(METHODS.flatMap((name) => (name in prototype ? [[name, prototype[name]]] : [])));
  for (const name of Object.keys(real)) {
    prototype[name] = function (...args) {
      cost.roundTrips++;
      return real[name].apply(this, args);
    };
  }
  return () => void Object.assign(prototype, real);
}
