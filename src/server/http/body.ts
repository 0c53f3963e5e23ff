import type { HonoRequest } from "hono";
import type { z } from "zod/v4";
import type { Settings } from "../options.js";
import { HttpError } from "./errors.js";
import { plainData } from "./plain-data.js";
import { parse } from "./schema.js";

/** A page on another site can send this type only after a CORS preflight, and a form cannot send it at all. */
export function requireJsonType(request: Request): void {
  if (/^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) return;
  throw new HttpError(415, "invalid_argument", "The body must be JSON, with Content-Type: application/json.");
}

function foreignSite(): HttpError {
  return new HttpError(
    403,
    "invalid_argument",
    "This request comes from another site, which the cors option does not list.",
  );
}

/** A request with no body needs no preflight, so another site's page could send one with the user's cookies. */
export function refuseCrossSite({ headers }: Request, { cors }: Settings): void {
  if (headers.get("sec-fetch-site") !== "cross-site" || !headers.has("cookie")) return;
  if ([cors?.origin].flat().includes(headers.get("origin") ?? "")) return;
  throw foreignSite();
}

/** A socket needs no preflight, and CORS does not keep a page from reading it. Only a browser sends `Origin`. */
export function refuseForeignSocket({ url, headers }: Request, { cors }: Settings): void {
  const origin = headers.get("origin");
  if (origin === null || origin === new URL(url).origin) return;
  const listed = [cors?.origin].flat();
  const isListed = listed.includes(origin);
  if (headers.has("cookie") ? isListed && cors?.credentials : isListed || listed.includes("*")) return;
  throw foreignSite();
}

export async function readText(request: Request, limit: number): Promise<string> {
  const tooLarge = (): HttpError =>
    new HttpError(413, "limit_exceeded", `The body is over the limit of ${limit} bytes.`);
  if (Number(request.headers.get("content-length")) > limit) throw tooLarge();
  // Firefox has no Request.body.
  const reader = ((request.body ?? (await request.blob()).stream()) as ReadableStream<Uint8Array>).getReader();
  const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: false });
  let text = "";
  let size = 0;
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    size += part.value.length;
    if (size > limit) {
      reader.cancel().catch(() => {});
      throw tooLarge();
    }
    text += decoder.decode(part.value, { stream: true });
  }
  return text + decoder.decode();
}

/** A request's query string, checked against a schema. The parameters named in `lists` may be repeated. */
export function readQuery<T>(request: HonoRequest, schema: z.ZodType<T>, ...lists: string[]): T {
  const entries = Object.entries(request.queries()).map(([name, all]) => [name, lists.includes(name) ? all : all[0]]);
  return parse(schema, Object.fromEntries(entries));
}

/** A request's JSON body, within the size limit, as plain data, and checked against a schema. */
export async function readBody<T>(request: Request, schema: z.ZodType<T>, { maxBodyBytes }: Settings): Promise<T> {
  requireJsonType(request);
  let body: unknown;
  try {
    body = JSON.parse(await readText(request, maxBodyBytes));
  } catch (error) {
    throw error instanceof HttpError ? error : new HttpError(400, "invalid_argument", "The body is not valid JSON.");
  }
  return parse(schema, plainData(body));
}
