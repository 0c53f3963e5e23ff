// What a request may hold.

import type { Context, MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { type Command, LIMITS, THREAD_ID } from "../chat/api.js";
import { Refusal } from "../chat/refusal.js";

const JSON_BYTES = 64 * 1024;

const id = z.string().min(1).max(200);
const text = z.string().trim().min(1).max(LIMITS.text);

export const COMMAND: z.ZodType<Command> = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("send"), messageId: id, text, overrides: z.enum(["unfinished", "any"]) }),
  z.strictObject({ type: z.literal("answer"), questionId: id, approved: z.boolean() }),
  z.strictObject({ type: z.literal("recover") }),
  z.strictObject({ type: z.literal("resume") }),
  z.strictObject({ type: z.literal("rewrite"), messageId: id, text: text.optional() }),
  z.strictObject({ type: z.literal("branch"), checkpointId: id }),
]);
export const RENAME = z.strictObject({ title: z.string().trim().min(1).max(LIMITS.title) });
export const PRUNE = z.strictObject({ keepLast: z.number().int().min(1) });
export const PRUNE_PREVIEW = z.object({ keepLast: z.coerce.number().int().min(1) });
export const STOP = z.object({ keepReply: z.stringbool() });
export const VIEW = z.object({ from: z.coerce.number().int().min(0).optional() });

export function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const problems = error.issues.slice(0, 3).map(({ path, message }) => [...path, message].join(": "));
  throw new Refusal("invalid", `The request is not valid. ${problems.join("; ")}`);
}

export async function bodyOf<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const body: unknown = await c.req.json().catch(() => {
    throw new Refusal("invalid", "The request is not JSON.");
  });
  return parse(schema, body);
}

export function threadOf(c: Context): string {
  const id = c.req.param("id") ?? "";
  if (!THREAD_ID.test(id)) throw new Refusal("invalid", "That is not a thread's id.");
  return id;
}

export const limitSize: MiddlewareHandler = (c, next) => {
  const maxSize = /^\/api\/[^/]+\/import$/.test(c.req.path) ? LIMITS.importBytes : JSON_BYTES;
  const onError = (): never => {
    throw new HTTPException(413, { message: `The request is larger than ${maxSize / 1024} KiB.` });
  };
  return bodyLimit({ maxSize, onError })(c, next);
};
