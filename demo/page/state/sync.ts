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

/** Gives this browser's threads and memories to the hub whose cookie `enter` gets. Only the visitor may decide that. */
async function adoptHub(enter: () => Promise<unknown>): Promise<void> {
  const { sync } = await import("./browser-chat.js");
  // A pass between the new cookie and `adopt` would fail.
  await sync.stop();
  try {
    await enter();
    await sync.adopt();
    await switchSync(true);
  } finally {
    if (isSyncOn()) sync.start();
  }
}

export function joinByLink(link: string): Promise<void> {
  return adoptHub(() => request("POST", `${API}/join`, { link }));
}

export function startOver(): Promise<void> {
  return adoptHub(() => request("POST", `${API}/device`));
}

/** Whether the cookie is lost, or leads to another hub than the one that this browser's threads belong to. */
export function isUnlinked({ error }: SyncSnapshot): boolean {
  return error?.code === "wrong_hub" || error?.status === 401;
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
