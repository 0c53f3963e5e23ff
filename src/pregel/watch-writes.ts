import type { CheckpointPendingWrite, CheckpointTuple } from "@langchain/langgraph-checkpoint";

/**
 * Tells of the writes of a run's first step, its answers among them. With `durability: "exit"`, no saver is given
 * those. But LangGraph takes the tuple's list for its own: it filters that list, and pushes each write to the result.
 */
export function watchWrites(start: CheckpointTuple, hear: (write: CheckpointPendingWrite) => void): void {
  const watch = (list: CheckpointPendingWrite[]): CheckpointPendingWrite[] =>
    Object.defineProperties(list, {
      filter: { value: (keeps: () => boolean) => watch([...list].filter(keeps)) },
      push: {
        value(...writes: CheckpointPendingWrite[]) {
          writes.forEach(hear);
          return Array.prototype.push.apply(list, writes);
        },
      },
    });
  start.pendingWrites = watch([...(start.pendingWrites ?? [])]);
}
