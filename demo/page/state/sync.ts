import type { SyncSnapshot } from "langgraph-checkpoint-edge/sync";
import { useEffect, useState } from "react";
import { announceEdit, noteEdit, useEdits } from "./edits.js";
import { agreed, fetchAsVisitor } from "./http.js";
import { inBrowser } from "./stored.js";

export interface Link {
  readonly id: string;
  readonly url: string;
  readonly seconds: number;
}

export interface Devices {
  readonly devices: { id: string; addedAt: number }[];
  readonly ownId: string;
  /** The link that can still be used, if there is one. */
  readonly linkId?: string;
}

function request(method: string, path: string, body?: string): Promise<Response> {
  return agreed(fetchAsVisitor(`/api/sync/${path}`, { method, body }));
}

function isSyncOn(): boolean {
  return inBrowser.get("sync") === true;
}

export async function switchSync(on: boolean): Promise<void> {
  if (on) await request("POST", "device");
  inBrowser.set("sync", on || undefined);
  announceEdit();
}

/** The secret is in the fragment, which a browser sends to no server. */
export async function newLink(): Promise<Link> {
  const { id, link, seconds } = await (await request("POST", "link")).json();
  return { id, url: `${location.origin}/#/link/${link}`, seconds };
}

export async function listDevices(): Promise<Devices> {
  return (await request("GET", "devices")).json();
}

export async function removeDevice(id: string): Promise<void> {
  await request("DELETE", `devices/${id}`);
}

/** Gives this browser's threads and memories to the hub whose cookie `enter` gets. Only the visitor may decide that. */
async function adoptHub(enter: () => Promise<unknown>): Promise<void> {
  const { sync } = await import("./in-browser.js");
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
  return adoptHub(() => request("POST", "join", link));
}

export function startOver(): Promise<void> {
  return adoptHub(() => request("POST", "device"));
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
    const started = import("./in-browser.js").then(({ sync }) => {
      const unsubscribe = sync.subscribe(setSnapshot);
      sync.start();
      setSnapshot(sync.getSnapshot());
      return () => sync.stop().finally(unsubscribe);
    });
    return () => void started.then((stop) => stop());
  }, [on]);
  // A pass may have brought memories, of which nothing else tells.
  useEffect(noteEdit, [snapshot?.syncedAt]);
  return on ? (snapshot ?? "starting") : "off";
}
