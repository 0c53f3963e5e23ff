import type { SaverCore } from "../../langgraph/core.js";
import { isInternalChannel } from "../../pregel/index.js";
import { measureSpace, type Overhead } from "../../threads/index.js";
import type { Share, SpaceChart } from "../api.js";
import { clip } from "../format.js";
import { typedPreview } from "./previews.js";

const OVERHEAD_NAMES: Readonly<Record<Overhead, string>> = {
  structure: "Ids, versions and metadata",
  logs: "Event logs",
  runs: "Runs",
  sync: "Sync",
  unused: "Values that no checkpoint uses",
  damaged: "Damaged records",
};
const NAMED_CHANNELS = 12;

function largestFirst(shares: Share[]): Share[] {
  return shares.filter(({ bytes }) => bytes > 0).sort((a, b) => b.bytes - a.bytes);
}

export async function readSpace({ threads }: SaverCore, threadId: string): Promise<SpaceChart> {
  const space = await threads.read(threadId, async (snapshot) => {
    const measured = await measureSpace(snapshot, threadId, isInternalChannel);
    threads.cache.of(threadId).addedHistory();
    return measured;
  });
  const all = largestFirst([...(space?.channels ?? [])].map(([name, bytes]) => ({ name: clip(name, 100), bytes })));
  // One of LangGraph's own channels gets a bar only if it matters, as a fan-out's Sends can.
  const matters = ({ name, bytes }: Share): boolean => !isInternalChannel(name) || bytes > (space?.bytes ?? 0) / 20;
  const named = all.filter(matters).slice(0, NAMED_CHANNELS);
  const others = all.reduce((sum, share) => sum + (named.includes(share) ? 0 : share.bytes), 0);
  return {
    bytes: space?.bytes ?? 0,
    unsharedBytes: space?.unsharedBytes ?? 0,
    channels: others > 0 ? [...named, { name: "Other channels", bytes: others }] : named,
    overhead: largestFirst(
      [...(space?.overhead ?? [])].map(([kind, bytes]) => ({ name: OVERHEAD_NAMES[kind], bytes })),
    ),
    largest: (space?.largest ?? []).map(({ channel, bytes, value }) => ({
      channel: clip(channel, 100),
      name: value === undefined ? "Damaged" : typedPreview(value),
      bytes,
    })),
  };
}
