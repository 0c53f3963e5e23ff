import { CheckpointError, invalidArgument, quote } from "./errors.js";

const MAX_ID_BYTES = 8192;

/** Every name of an options type. The compiler refuses a list that lacks one. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>;

/**
 * A copy of the options of `owner`. Any other name is refused, since a misspelt option would leave its setting off.
 * Options that are left out, or `null`, count as empty.
 */
export function optionsOf<Options extends object>(
  given: Options | null | undefined,
  owner: string,
  names: NoInfer<OptionNames<Options>>,
): Options {
  const options = given ?? {};
  const valid = Object.keys(names);
  const refuse = (problem: string): never => {
    throw invalidArgument(`${owner} ${problem}. Its options are ${valid.sort().join(", ")}.`);
  };
  if (typeof options !== "object" || Array.isArray(options)) refuse("takes an object");
  for (const name in options) if (!valid.includes(name)) refuse(`has no option ${quote(name)}`);
  const present = valid.filter((name) => name in options);
  return Object.fromEntries(present.map((name) => [name, (options as Record<string, unknown>)[name]])) as Options;
}

/** The same for an option that has options of its own, and is off if it is left out. */
export function nestedOptions<Options extends object>(
  given: Options | null | undefined,
  name: string,
  names: NoInfer<OptionNames<Options>>,
): Options | undefined {
  return given === undefined || given === null ? undefined : optionsOf(given, name, names);
}

/** For a method that can be passed as an event handler, and is then given an event in place of its options. */
export function unlessEvent<Options>(given: Options): Options | undefined {
  const prototype: unknown = Object.getPrototypeOf(given ?? {});
  return prototype === null || Object.getPrototypeOf(prototype) === null ? given : undefined;
}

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
