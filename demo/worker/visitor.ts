import type { Context } from "hono";
import { getCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import { hashOf, keepInCookie, newSecret } from "./secrets.js";

const COOKIE = "visitor";
/** LangGraph's clients send their `apiKey` in this header. It takes the place of the cookie. */
export const KEY_HEADER = "x-api-key";

function secretOf(c: Context): string | undefined {
  return [c.req.header(KEY_HEADER), getCookie(c, COOKIE)].find((secret) => /^[0-9a-f]{64}$/.test(secret ?? ""));
}

/** Gives a new visitor a secret, and lets an old one keep theirs for another year. */
export function welcome(c: Context): void {
  keepInCookie(c, COOKIE, secretOf(c) ?? newSecret());
}

/** The name of the visitor's Durable Object, and of their scope on D1. */
export async function visitorOf(c: Context): Promise<string> {
  const secret = secretOf(c);
  if (secret) return hashOf(secret);
  const isKey = c.req.header(KEY_HEADER) !== undefined;
  const message = isKey ? "A key is 64 hex digits." : "This mode needs a cookie. Allow cookies, and reload.";
  throw new HTTPException(401, { message });
}
