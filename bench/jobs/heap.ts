// How much memory a saver holds on to.
import type { RunnableConfig } from "@langchain/core/runnables";
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { assertSameMessages, chat, expectedMessages } from "../../test/support/chat-workload.js";
import { liveBytes } from "../../test/support/heap.js";

export function watchHeap(): { sample(): void; extra(): number } {
  const baseline = liveBytes();
  let peak = baseline;
  return {
    sample() {
      peak = Math.max(peak, liveBytes());
    },
    extra: () => peak - baseline,
  };
}

/** A new saver lists the whole chat, 100 checkpoints to a page. Samples are taken in the middle of a page. */
export async function heapOfPaging(backend: MemoryBackend): Promise<{ extra: number; checkpoints: number }> {
  const heap = watchHeap();
  const saver = new EdgeSaver(backend);
  let before: RunnableConfig | undefined;
  let checkpoints = 0;
  for (let start = -1; checkpoints > start; ) {
    start = checkpoints;
    for await (const { config } of saver.list({ configurable: { thread_id: "chat" } }, { limit: 100, before })) {
      before = config;
      if (++checkpoints % 500 === 50) heap.sample();
    }
  }
  if (checkpoints !== (await saver.usage("chat")).checkpoints) throw new Error("Paging missed checkpoints.");
  return { extra: heap.extra(), checkpoints };
}

/** One saver plays a turn on each of many threads. The rows that those turns add are in memory, and count too. */
export async function heapOfThreads(threads: number, turns: number): Promise<number> {
  const backend = new MemoryBackend();
  const author = new EdgeSaver(backend);
  await chat(author).play(turns);
  for (let i = 0; i < threads; i++) await author.copyThread("chat", `copy-${i}`);
  await author.close();

  const expected = expectedMessages(turns + 1);
  const heap = watchHeap();
  const { graph, input } = chat(new EdgeSaver(backend));
  for (let i = 0; i < threads; i++) {
    const { messages } = await graph.invoke(input(turns + 1), { configurable: { thread_id: `copy-${i}` } });
    if (i % 100 !== 99) continue;
    assertSameMessages(messages, expected);
    heap.sample();
  }
  return heap.extra();
}
