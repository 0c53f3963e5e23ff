import { CheckpointError, invalidArgument } from "./errors.js";

const MAX_ID_BYTES = 8192;

/** Checks an id. Any string works, and a number is converted to one. */
export function toId(value: unknown, name: string): string {
  const isNumber = typeof value === "bigint" || Number.isFinite(value);
  if (typeof value !== "string" && !isNumber) {
    const got = value === undefined || value === null ? "missing" : `of type ${typeof value}`;
    throw invalidArgument(`${name} is ${got}. Pass a string.`);
  }
  const id = String(value);
  if (
    id.length > MAX_ID_BYTES ||
    (id.length * 3 > MAX_ID_BYTES && new TextEncoder().encode(id).length > MAX_ID_BYTES)
  ) {
    throw new CheckpointError("limit_exceeded", `${name} is longer than the limit of ${MAX_ID_BYTES} bytes.`);
  }
  return id;
}

export function requireId(value: unknown, name: string): string {
  if (value === "") throw invalidArgument(`${name} is empty. Pass a string that is not.`);
  return toId(value, name);
}

/** For an id that may be left out, but not empty. */
export function idIfGiven(value: unknown, name: string): string | undefined {
  return value === undefined || value === null ? undefined : requireId(value, name);
}

/** For an id that may be left out, which LangGraph also writes as `null` or "". */
export function optionalId(value: unknown, name: string): string | undefined {
  return value === undefined || value === null || value === "" ? undefined : toId(value, name);
}

/** A scope that is present but unusable is most likely a missing user id, and must not open the store without a scope. */
export function scopeOf(options: { readonly scope?: unknown }): string | undefined {
  if (!("scope" in Object(options))) return undefined;
  if (typeof options.scope === "string") return requireId(options.scope, "scope");
  const got = options.scope === null ? "null" : typeof options.scope;
  throw invalidArgument(`scope must be a string; got ${got}. For a saver without a scope, leave the option out.`);
}

export function requireCount(value: unknown, name: string, min: number): number {
  if (value === Infinity || (Number.isSafeInteger(value) && (value as number) >= min)) return value as number;
  throw invalidArgument(`${name} must be a whole number, at least ${min}; got ${String(value)}.`);
}

/** Checks an option that a timer will take: beyond 2^31 ms, a timer fires at once. */
export function requireDelay(ms: number, name: string): number {
  if (Number.isInteger(ms) && ms >= 1 && ms < 2 ** 31) return ms;
  throw invalidArgument(`${name} must be a whole number of milliseconds, from 1 to about 24 days; got ${ms}.`);
}

/** Checks an option that is one of some words. The first is its default. */
export function oneOf<T extends string>(value: T | null | undefined, name: string, ...allowed: [T, ...T[]]): T {
  if (value === undefined || value === null || allowed.includes(value)) return value ?? allowed[0];
  const words = allowed.map((word) => `"${word}"`);
  throw invalidArgument(`${name} must be ${words.slice(0, -1).join(", ")} or ${words.at(-1)}.`);
}
