import { now } from "../../base/clock.js";
import { browseItems, isExpired, nameOf } from "../../items/index.js";
import type { SaverCore } from "../../langgraph/core.js";
import { type ItemRow, PAGE, type Page } from "../api.js";
import { previewOf } from "./previews.js";

/** `search` is the start of a namespace, with dots between its labels. No label has a dot. */
export async function readItemRows(
  { records }: SaverCore,
  search: string,
  after: string | undefined,
): Promise<Page<ItemRow, string>> {
  const found = await browseItems(records, search.trim().split("."), after, PAGE + 1);
  const rows = found.slice(0, PAGE).map(
    ({ path, stamps, item }): ItemRow => ({
      path,
      ...nameOf(path),
      summary: item ? previewOf(item.content.value) : "…",
      flag: !stamps ? "damaged" : isExpired(stamps, now()) ? "expired" : undefined,
    }),
  );
  return { rows, next: found.length > PAGE ? rows.at(-1)?.path : undefined };
}
