/** Bindings are known by their methods and not by their class, since tracing libraries wrap them. */
export function isBindingWith(binding: unknown, ...methods: readonly string[]): boolean {
  if (binding === null || (typeof binding !== "object" && typeof binding !== "function")) return false;
  const has = (method: string): boolean => typeof Reflect.get(binding, method) === "function";
  // The stub of a Worker or Durable Object answers to every name; `fetch` gives it away.
  return methods.every(has) && !has("fetch");
}
