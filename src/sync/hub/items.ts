import { retryIfStale } from "../../base/conflict.js";
import {
  compareVersions,
  ITEMS_NOTICE,
  type ItemSide,
  readItemSides,
  readVersions,
  storeItemSides,
} from "../../items/index.js";
import { batchBytesOf, type Session } from "../../threads/replication/index.js";
import type { ItemsRequest } from "../protocol.js";
import { requireHub } from "./identity.js";

/** Takes the device's items that win, and tells it the hub's versions, with as many of the winning items as fit. */
export function answerItems(
  { records, maxSize, notifier }: Session,
  { hubId, sides }: ItemsRequest,
): Promise<ItemSide[]> {
  const paths = sides.map(({ path }) => path);
  return retryIfStale(async () => {
    const ours = await readVersions(records, paths);
    await requireHub(records, hubId);
    const pairs = ours.map((own, i) => [sides[i] as ItemSide, own] as const);
    const order = ([device, hub]: (typeof pairs)[number]): number => compareVersions(device.version, hub.version);
    const newer = pairs.filter((pair) => order(pair) > 0);
    await storeItemSides(records, hubId, newer, maxSize);
    if (newer.length > 0) notifier.committed(ITEMS_NOTICE, null);
    const lacked = pairs.flatMap((pair) => (order(pair) < 0 ? pair[1].path : []));
    const reply = await readItemSides(records, paths, lacked, batchBytesOf(records.backend.limits));
    await requireHub(records, hubId);
    return reply;
  });
}
