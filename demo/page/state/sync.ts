import type { SyncSnapshot } from "langgraph-checkpoint-edge/sync";
import { useEffect, useState } from "react";
import { announceEdit, useEdits } from "./edits.js";
import { request } from "./http.js";
import { inBrowser } from "./stored.js";

const API = "/api/sync";

export function isSyncOn(): boolean {
  return inBrowser.get("sync") === true;
}

export async function switchSync(on: boolean): Promise<void> {
  if (on) await request("POST", `${API}/device`);
  inBrowser.set("sync", on || undefined);
  announceEdit();
}

/** The secret is in the fragment, which a browser sends to no server. */
export async function newLink(): Promise<{ url: string; seconds: number }> {
  const { link, seconds } = (await (await request("POST", `${API}/link`)).json()) as { link: string; seconds: number };
  return { url: `${location.origin}/#/link/${link}`, seconds };
}

export async function joinByLink(link: string): Promise<void> {
  await request("POST", `${API}/join`, { link });
  await switchSync(true);
}

/** Keeps the browser's threads in sync while the switch is on, whichever place is shown, and gives the status. */
export function useSync(): SyncSnapshot | "off" | "starting" {
  useEdits();
  const on = isSyncOn();
  const [snapshot, setSnapshot] = useState<SyncSnapshot>();
  useEffect(() => {
    if (!on) return undefined;
    const started = import("./browser-chat.js").then(({ sync }) => {
      const unsubscribe = sync.subscribe(setSnapshot);
      sync.start();
      setSnapshot(sync.getSnapshot());
      return () => sync.stop().finally(unsubscribe);
    });
    return () => void started.then((stop) => stop());
  }, [on]);
  return on ? (snapshot ?? "starting") : "off";
}
