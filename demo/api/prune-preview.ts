import type { EdgeSaver } from "langgraph-checkpoint-edge";

/** Reading every snapshot of a long thread would take the very time that the saver avoids. */
const MOST_READ = { checkpoints: 1000, messages: 100_000 };

/** What a prune would remove. */
export interface PrunePreview {
  checkpoints: number;
  /** The messages that are only in those checkpoints, and so on other branches. */
  messages: number;
  /** Whether the thread was too long to count them all. */
  partial: boolean;
}

export async function previewPrune(saver: EdgeSaver, thread_id: string, keepLast: number): Promise<PrunePreview> {
  const { checkpoints } = await saver.usage(thread_id);
  const [kept, lost] = [new Set<unknown>(), new Set<unknown>()];
  const read = { checkpoints: 0, messages: 0 };
  for await (const { checkpoint } of saver.list({ configurable: { thread_id } }, { limit: MOST_READ.checkpoints })) {
    const messages = [checkpoint.channel_values.messages ?? []].flat();
    const ids = read.checkpoints++ < keepLast ? kept : lost;
    for (const { id } of messages.map(Object)) if (!kept.has(id)) ids.add(id);
    if ((read.messages += messages.length) > MOST_READ.messages) break;
  }
  const partial = read.checkpoints < checkpoints;
  return { checkpoints: Math.max(0, checkpoints - keepLast), messages: lost.size, partial };
}
