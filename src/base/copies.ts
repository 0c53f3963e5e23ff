/**
 * A value that all copies of this package in a program share. There are two copies when one module imports the package
 * and another requires it.
 */
export function sharedByCopies<T>(name: string, value: T): T {
  return ((globalThis as Record<symbol, T>)[Symbol.for(`langgraph-checkpoint-edge:${name}`)] ??= value);
}
