/** Bindings are recognized by their methods and not by their class, since tracing libraries wrap them. */
export function isBindingWith(binding: unknown, ...methods: readonly string[]): boolean {
  if (binding === null || (typeof binding !== "object" && typeof binding !== "function")) return false;
  const has = (method: string): boolean => typeof Reflect.get(binding, method) === "function";
  // An RPC stub of a Worker or Durable Object appears to have every method. A database has no `fetch`.
  return methods.every(has) && !has("fetch");
}
