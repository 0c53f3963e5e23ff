import type { Context } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";

const COOKIE = "visitor";
const YEAR_SECONDS = 365 * 86_400;

function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function secretOf(c: Context): string | undefined {
  return getCookie(c, COOKIE)?.match(/^[0-9a-f]{64}$/)?.[0];
}

/** Gives a new visitor a secret, and lets an old one keep theirs for another year. */
export function welcome(c: Context): void {
  setCookie(c, COOKIE, secretOf(c) ?? hex(crypto.getRandomValues(new Uint8Array(32))), {
    httpOnly: true,
    sameSite: "Strict",
    secure: c.req.url.startsWith("https:"),
    path: "/api",
    maxAge: YEAR_SECONDS,
  });
}

/** A hash of the secret, since it becomes the name of an object and of a table, and names show up in logs. */
export async function visitorOf(c: Context): Promise<string> {
  const secret = secretOf(c);
  if (!secret) throw new HTTPException(401, { message: "This mode needs a cookie. Allow cookies, and reload." });
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(secret)), 0, 16));
}
