import type { Context } from "hono";
import { setCookie } from "hono/cookie";

const YEAR_SECONDS = 365 * 86_400;

function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** 256 random bits, as 64 hex digits. */
export function newSecret(): string {
  return hex(crypto.getRandomValues(new Uint8Array(32)));
}

/** Only this is stored or used as a name, since names show up in logs. */
export async function hashOf(secret: string): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(secret)), 0, 16));
}

/** Keeps a secret in the browser for a year, where neither scripts nor other sites can use it. */
export function keepInCookie(c: Context, name: string, secret: string): void {
  const secure = c.req.url.startsWith("https:");
  setCookie(c, name, secret, { httpOnly: true, sameSite: "Strict", secure, path: "/api", maxAge: YEAR_SECONDS });
}
