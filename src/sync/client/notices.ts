import { absoluteUrl } from "../../link/connection.js";
import { lastingStream } from "../../link/lasting.js";
import { fetchBySocket } from "../../link/socket.js";
import type { HubOptions } from "../device/pass.js";
import { headersOf } from "../device/transport.js";

export interface NoticeHooks {
  /** The hub has changed, or has begun to tell of its changes. */
  readonly onChange: () => void;
  /** It tells of none until the next `onChange`. */
  readonly onOutage: () => void;
}

/** Listens to a hub that tells of its changes, until it refuses or `signal` aborts. It never rejects. */
export async function listenToHub(
  options: HubOptions,
  { onChange, onOutage }: NoticeHooks,
  signal: AbortSignal,
): Promise<void> {
  const open = async (_: unknown, own: AbortSignal): Promise<Response> => {
    const { href: url } = absoluteUrl(options.url);
    const headers = Object.fromEntries(await headersOf(options));
    return (
      (await fetchBySocket({ url, method: "GET", headers, body: undefined }, own)) ??
      fetch(url, { headers, signal: own })
    );
  };
  try {
    for await (const item of lastingStream({ open, isEndless: true, onOutage }, signal))
      if (typeof item === "string") onChange();
    onOutage();
  } catch {}
}
