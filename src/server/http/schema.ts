import { z } from "zod/v4";
import { quote } from "../../base/errors.js";
import { badRequest, notSupported } from "./errors.js";

const UNSUPPORTED = "unsupported";
export const MAX_PAGE: number = 1000;

/** A JSON object with any fields. */
export const fields: z.ZodType<Record<string, unknown>> = z.record(z.string(), z.unknown());

/** An option that is refused by name, unless it is absent, null or one of the values that ask for nothing. */
export function unsupported(...harmless: readonly unknown[]): z.ZodOptional<z.ZodType> {
  const allowed = [null, ...harmless].map((value) => JSON.stringify(value));
  return z
    .unknown()
    .refine((value) => value === undefined || allowed.includes(JSON.stringify(value)), UNSUPPORTED)
    .optional();
}

/** A whole number, which a query string gives as text. */
export function count(min: number, max: number, fallback: number): z.ZodType<number> {
  const toNumber = (value: unknown): unknown => (typeof value === "string" && value !== "" ? Number(value) : value);
  return z.preprocess((value) => toNumber(value) ?? fallback, z.int().min(min).max(max)).default(fallback);
}

/** An id that a client chooses. A URL drops the segments "." and "..", and cannot hold half of a surrogate pair. */
export const pathId: z.ZodString = z.string().refine((id) => !/^\.\.?$|\p{Surrogate}/u.test(id), "No URL can name it");

function itemsOf(given: unknown): unknown {
  return typeof given === "string" ? given.split(/[\s",[\]]+/).filter(Boolean) : (given ?? []);
}

/** One word or several. In a query, clients repeat the parameter, or send JSON, a list with commas, or nothing. */
export function listOf<T>(word: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((given) => [given].flat().flatMap(itemsOf), z.array(word)).default([]);
}

/** A boolean, which a query string gives as text. */
export const flag: z.ZodType<boolean> = z
  .union([z.literal([true, "true", "1"]), z.literal([false, "false", "0", null])], "Invalid input: expected boolean")
  .transform((value) => value === true || value === "true" || value === "1")
  .default(false);

/**
 * Checks a value, and names the first fault. Build schemas with `z.strictObject`, so that no option is ignored, and
 * outside the route, since zod compiles each new one.
 */
export function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues[0] as z.core.$ZodIssue;
  const name = (...more: string[]): string => quote([...issue.path.map(String), ...more].join("."));
  if (issue.code === "unrecognized_keys") throw notSupported(`the option ${name(...issue.keys.slice(0, 1))}`);
  if (issue.message === UNSUPPORTED) throw notSupported(`the option ${name()}`);
  throw badRequest(`${issue.path.length > 0 ? name() : "The request"} is not valid. ${issue.message}.`);
}
