import { CheckpointError, type CheckpointErrorCode } from "langgraph-checkpoint-edge";
import { Refusal } from "./refusal.js";

export const ANSWERED = new Refusal(
  "busy",
  "That request was already answered or cancelled in another tab or on another device, so your answer was not used.",
);
const BUSY = new Refusal("busy", "The thread is busy with another run.");
const UNLINKED = new Refusal(
  "failed",
  "Your other devices have this step too, and the server refused to give it to this browser. " +
    "Look under Sync, or send a new message.",
);

/** The library's messages are for developers. These are the cases that a visitor can do something about. */
const REFUSALS: Partial<Record<CheckpointErrorCode, Refusal>> = {
  thread_busy: BUSY,
  unfinished_run: BUSY,
  unknown_interrupt: ANSWERED,
  conflict: new Refusal("busy", "This run was already continued in another tab or on another device."),
  offline: new Refusal(
    "failed",
    "Your other devices have this step too, so it needs the server, which cannot be reached. " +
      "Try again when you are online, or send a new message.",
  ),
  refused: UNLINKED,
  wrong_hub: UNLINKED,
  thread_not_found: new Refusal("missing", "That thread no longer exists."),
  invalid_export: new Refusal("invalid", "That file is not an exported thread, or is damaged. Nothing was imported."),
  storage_full: new Refusal("failed", "The storage is full. Prune or delete a thread to make room."),
};

export function toRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const known = error instanceof CheckpointError && REFUSALS[error.code];
  return known || new Refusal("failed", error instanceof Error ? error.message : String(error));
}
