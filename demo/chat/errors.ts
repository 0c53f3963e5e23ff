import { CheckpointError, type CheckpointErrorCode } from "langgraph-checkpoint-edge";
import { Refusal } from "./refusal.js";

export const ANSWERED = new Refusal(
  "busy",
  "That request was already answered or cancelled elsewhere, so your answer was not used.",
);
const BUSY = new Refusal("busy", "The thread is busy with another run.");

/** The library's messages are for developers. These are the cases that a visitor can do something about. */
const REFUSALS: Partial<Record<CheckpointErrorCode, Refusal>> = {
  thread_busy: BUSY,
  unfinished_run: BUSY,
  unknown_interrupt: ANSWERED,
  thread_not_found: new Refusal("missing", "That thread no longer exists."),
  invalid_export: new Refusal("invalid", "That file is not an exported thread, or is damaged. Nothing was imported."),
  storage_full: new Refusal("failed", "The storage is full. Prune or delete a thread to make room."),
};

export function toRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const known = error instanceof CheckpointError && REFUSALS[error.code];
  return known || new Refusal("failed", error instanceof Error ? error.message : String(error));
}
