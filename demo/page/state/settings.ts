import type { Endpoint } from "../../agent/model.js";
import { inBrowser } from "./stored.js";

// Kept apart from the saver's database, so that the key is in no checkpoint and no export.

export function savedEndpoint(): Endpoint | undefined {
  return inBrowser.get<Endpoint>("endpoint");
}

export function saveEndpoint(endpoint: Endpoint | undefined): void {
  inBrowser.set("endpoint", endpoint);
}

/** Whether the Content-Security-Policy lets the page call this URL. */
export function isReachable(baseUrl: string): boolean {
  return /^(https:\/\/[^/\s]|http:\/\/(localhost|127\.0\.0\.1)(:\d+)?(\/|$))/i.test(baseUrl);
}
