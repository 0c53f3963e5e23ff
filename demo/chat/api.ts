// What the page asks of a chat, wherever that runs. Apart from files, all of it is plain JSON.

import type { ThreadStatus } from "langgraph-checkpoint-edge/agent";

export const LIMITS = { text: 8000, title: 120, importBytes: 20 * 1024 * 1024 } as const;

/** However long a thread is, the page holds only this many of its messages at a time. */
export const VIEW_MESSAGES = 100;

/** How long a model's endpoint may be silent, unless its settings say otherwise. */
export const TIMEOUT_SECONDS = 60;

/** Why a reply can be incomplete. */
export const CUTS = {
  stopped: "The reply was stopped.",
  broken: "The reply broke off before its end.",
  length: "The reply reached the model's length limit.",
  content_filter: "The endpoint's content filter ended the reply.",
} as const;

export type Cut = keyof typeof CUTS;

/** What a thread's id may look like. */
export const THREAD_ID = /^[\w-]{1,64}$/;

export interface Chat {
  /** The name of the model, or `null` for the scripted one. */
  model(): Promise<string | null>;
  threads(): Promise<ThreadSummary[]>;
  /** A thread with up to `VIEW_MESSAGES` of its messages: those from an index on, or else the last. */
  view(id: string, from?: number): Promise<ThreadView>;
  /** Calls the listener at once and whenever the thread changes, until the signal aborts. */
  watch(id: string, listener: () => void, signal: AbortSignal): Promise<void>;
  /** Resolves when the run has ended or paused. The signal only hangs up, and does not stop the run. */
  run(id: string, command: Command, listener: (event: RunEvent) => void, signal: AbortSignal): Promise<void>;
  /** Gives the events of the thread's current run from its start, wherever that was started. */
  join(id: string, listener: (event: RunEvent) => void, signal: AbortSignal): Promise<void>;
  /** With `keepReply` the words so far become the reply. Without it, the run can be resumed. */
  stop(id: string, keepReply: boolean): Promise<void>;
  /** Kills whatever runs the agent, with no chance to clean up. */
  crash(): Promise<void>;

  rename(id: string, title: string): Promise<void>;
  /** This and `import` resolve to the id of the new thread. */
  copy(id: string): Promise<string>;
  export(id: string): Promise<Blob>;
  import(file: Blob): Promise<string>;
  previewPrune(id: string, keepLast: number): Promise<PrunePreview>;
  prune(id: string, keepLast: number): Promise<{ checkpoints: number; bytes: number }>;
  delete(id: string): Promise<void>;
}

export type Command =
  /** It supersedes an unfinished run that is not live. With `"any"` it also stops a live one. */
  | { type: "send"; messageId: string; text: string; overrides: "unfinished" | "any" }
  | { type: "answer"; questionId: string; approved: boolean }
  | { type: "recover" }
  | { type: "resume" }
  /** Asks a question again on a new branch: in other words, or in the same ones for another reply. */
  | { type: "rewrite"; messageId: string; text?: string | undefined }
  | { type: "branch"; checkpointId: string };

/** At a step with `restart`, the words since the step before are void. */
export type RunEvent = { type: "step"; restart?: true } | { type: "token"; messageId: string; text: string };

export interface ThreadSummary {
  id: string;
  title: string;
  updatedAt: number;
  /** If sync made this thread to keep both sides of a conflict, the thread with the other side. */
  conflictOf?: string | undefined;
}

export interface MessageView {
  id: string;
  role: "user" | "assistant" | "tool" | "other";
  /** For a tool's result, the tool. */
  name: string;
  text: string;
  calls: { name: string; args: string }[];
  cut?: Cut | undefined;
}

/** The last crash: the step that the run went on from, and how many messages there were. */
export interface Recovery {
  step: number;
  messages: number;
  lastMessageId: string;
}

export interface ThreadView {
  state: ThreadStatus["state"];
  error: string | null;
  checkpointId: string | null;
  messages: MessageView[];
  /** How many messages come before those given, and how many after. */
  earlier: number;
  later: number;
  task: { title: string; total: number; done: string[] } | null;
  questions: { id: string; fields: [name: string, value: string][] }[];
  recovery: Recovery | null;
}

/** What a prune would remove. */
export interface PrunePreview {
  checkpoints: number;
  /** The messages that are only in those checkpoints, and so on other branches. */
  messages: number;
  /** Whether the thread was too long to count them all. */
  partial: boolean;
}
