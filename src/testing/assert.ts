import { sleep } from "../base/backoff.js";
import { equalBytes } from "../base/bytes.js";
import { quote } from "../base/errors.js";

const PATIENCE_MS = 10_000;

/** Throws at the first difference, and says where it is. Fields that `expected` does not name are ignored. */
export function assertEqual(actual: unknown, expected: unknown, what: string): void {
  if (Object.is(actual, expected)) return;
  if (isBytes(expected)) {
    if (isBytes(actual) && equalBytes(actual, expected)) return;
  } else if (Array.isArray(expected)) {
    if (Array.isArray(actual) && actual.length === expected.length) {
      for (const [i, item] of expected.entries()) assertEqual(actual[i], item, `${what}[${i}]`);
      return;
    }
  } else if (isObject(expected) && isObject(actual)) {
    for (const [name, field] of Object.entries(expected)) assertEqual(actual[name], field, `${what}.${name}`);
    return;
  }
  throw new Error(`Expected ${what} to be ${show(expected)}, but got ${show(actual)}.`);
}

export function assert(holds: boolean, expectation: string): asserts holds {
  if (!holds) throw new Error(`Expected ${expectation}.`);
}

/** Waits for something that a backend may take a while to bring about. */
export async function eventually(holds: () => boolean | Promise<boolean>, expectation: string): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let isLast = false; !(await holds()); isLast = Date.now() > deadline) {
    assert(!isLast, `${expectation} within ${PATIENCE_MS / 1000} seconds`);
    await sleep(5);
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

/** Not `instanceof`, since a runner such as Jest has its own globals. */
function isBytes(value: unknown): value is Uint8Array {
  return Object.prototype.toString.call(value) === "[object Uint8Array]";
}

function show(value: unknown): string {
  if (typeof value === "string") return quote(value);
  if (isBytes(value)) return `Uint8Array(${value.length}) ${showItems([...value.subarray(0, 9)])}`;
  if (Array.isArray(value)) return `Array(${value.length}) ${showItems(value)}`;
  if (!isObject(value)) return String(value);
  return "key" in value ? `the row ${show(value.key)}` : Object.prototype.toString.call(value);
}

function showItems(items: readonly unknown[]): string {
  return `[${items.slice(0, 8).map(show).join(", ")}${items.length > 8 ? ", …" : ""}]`;
}
