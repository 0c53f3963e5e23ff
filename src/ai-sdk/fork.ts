import { invalidArgument } from "../base/errors.js";
import type { ThreadApi } from "./api.js";
import { idAt } from "./messages.js";
import { isSame, type Message } from "./shapes.js";

const PAGE = 50;

interface Link {
  readonly checkpoint: { readonly checkpoint_id: string };
  readonly parent_checkpoint: Link["checkpoint"] | null;
}

/** The ids of the latest checkpoint and its ancestors, a page at a time. The history also has the other branches. */
async function* ancestry(api: ThreadApi): AsyncGenerator<string[]> {
  let before: string | undefined;
  let wanted: string | null | undefined;
  while (wanted !== null) {
    const page = await api.json<Link[]>("/history", {
      limit: PAGE,
      before,
      select: ["checkpoint", "parent_checkpoint"],
    });
    if (page.length === 0) return;
    const ids: string[] = [];
    for (const { checkpoint, parent_checkpoint } of page) {
      before = checkpoint.checkpoint_id;
      if (wanted !== undefined && wanted !== before) continue;
      ids.push(before);
      wanted = parent_checkpoint?.checkpoint_id ?? null;
    }
    if (ids.length > 0) yield ids;
  }
}

/** The checkpoint from which a stored message can be sent anew. Each state is large, so they are searched by halves. */
export async function checkpointBefore(api: ThreadApi, messageId: string): Promise<string> {
  const idsAt = async (checkpointId: string | undefined): Promise<string[]> => {
    const path = `/state/${checkpointId}?select=values.messages`;
    const { messages = [] } = (await api.json<{ values: { messages?: Message[] } }>(path)).values;
    return messages.map((_, index) => idAt(messages, index));
  };
  let oldestWith: string[] = [];
  for await (const page of ancestry(api)) {
    let newestWithout: string[] | undefined;
    let [low, high] = [0, page.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      const ids = await idsAt(page[middle]);
      if (ids.includes(messageId)) [oldestWith, low] = [ids, middle + 1];
      else [newestWithout, high] = [ids, middle];
    }
    if (!newestWithout) continue;
    // A fork from further back would also drop the messages in between.
    if (isSame(newestWithout.at(-1), oldestWith[oldestWith.indexOf(messageId) - 1])) return page[low] as string;
    break;
  }
  throw invalidArgument("The thread has no checkpoint from just before this message, so it cannot be sent again.");
}
