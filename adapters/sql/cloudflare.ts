import { messageOf } from "../../src/base/errors.js";
import { isFull } from "./table.js";

const TRANSIENT = [
  // Cloudflare documents these as safe to retry.
  /network connection lost/i,
  /replica disconnected from primary/i,
  /read from request stream because client disconnected/i,
  /storage caused object to be reset/i,
  /reset because its code was updated/i,
  /due to transient issue/i,
  // These are not in its list, but users report that they pass.
  /internal error/i,
  /processing a long-running (export|import)/i,
  /SQLITE_BUSY|database is locked/,
  // A proxy's error page, in place of D1's reply.
  /failed to parse body as JSON/i,
];

/** Classifies an error of D1, or of the Durable Object storage that it runs on. */
export function classifyCloudflare(error: unknown): "passing" | "full" | "permanent" {
  const { cause, retryable, overloaded } = Object(error) as Record<string, unknown>;
  const message = `${messageOf(error)} ${cause === undefined ? "" : messageOf(cause)}`;
  if (isFull(message)) return "full";
  // A retry makes an overload worse, and a query that has hit a limit would hit it again.
  if (overloaded === true || /overloaded|exceeded/i.test(message)) return "permanent";
  return retryable === true || TRANSIENT.some((pattern) => pattern.test(message)) ? "passing" : "permanent";
}
