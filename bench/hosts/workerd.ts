import { Miniflare } from "miniflare";
import { BUILD, bundle } from "../build.js";
import type { Player } from "../players/player.js";
import { type Methods, type Remote, type Reply, remote } from "./remote.js";
import { scratch } from "./scratch.js";

/** A workerd of its own, with its databases on disk. The player runs in the Worker, or inside a Durable Object. */
export async function startWorkerd<T extends Methods = Player>(
  place: "worker" | "object" | "users",
  entry: string = "players/workerd",
): Promise<Remote<T>> {
  const miniflare = new Miniflare({
    modules: [{ type: "ESModule", path: await bundle(entry, "workerd") }],
    modulesRoot: BUILD,
    compatibilityDate: "2026-04-01",
    compatibilityFlags: ["nodejs_als"],
    cf: false,
    defaultPersistRoot: scratch(),
    d1Databases: ["DB", "WARM_UP"],
    durableObjects:
      place === "object" ? { OBJECT: { className: "PlayerObject", useSQLite: true, unsafePreventEviction: true } } : {},
  });
  await miniflare.ready;
  return remote(
    async (call) => {
      const init = { method: "POST", body: JSON.stringify(call) };
      return (await (await miniflare.dispatchFetch(`http://localhost/${place}`, init)).json()) as Reply;
    },
    () => miniflare.dispose(),
  );
}
