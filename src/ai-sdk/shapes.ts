// What this entry uses of the AI SDK's shapes and of the server's. They are spelt out, so that neither need be installed.

export type Fields = Record<string, unknown>;

export interface Part {
  readonly type: string;
  readonly state?: string | undefined;
  readonly text?: string | undefined;
  readonly url?: string | undefined;
  readonly mediaType?: string | undefined;
  readonly filename?: string | undefined;
  readonly toolCallId?: string | undefined;
  readonly providerExecuted?: boolean | undefined;
  readonly input?: unknown;
  readonly rawInput?: string | undefined;
  readonly output?: unknown;
  readonly errorText?: string | undefined;
  readonly approval?: {
    readonly id: string;
    readonly approved?: boolean;
    readonly reason?: string;
    readonly requestReason?: string;
  };
}

export interface UIMessage {
  readonly id: string;
  readonly role: string;
  readonly metadata?: unknown;
  readonly parts: readonly Part[];
}

/** An item of the stream that the AI SDK builds a reply from. */
export type Chunk = Fields & { readonly type: string };

export interface ToolCall {
  readonly id?: string | undefined;
  readonly name: string;
  readonly args: unknown;
  /** The text of its arguments so far, while the model writes them. */
  readonly partial?: string;
}

/** A LangChain message, as JSON. */
export interface Message {
  readonly type: string;
  readonly id?: string | undefined;
  readonly content: unknown;
  readonly additional_kwargs?: Fields;
  readonly tool_calls?: readonly ToolCall[];
  readonly tool_call_id?: string;
  readonly status?: string;
  /** Whether the model is still writing it. */
  readonly isDraft?: boolean;
}

export interface Interrupt {
  readonly id: string;
  readonly value?: unknown;
}

export interface Thread {
  readonly messages: readonly Message[];
  readonly interrupts: readonly Interrupt[];
  readonly isBusy: boolean;
  /** Why its last run has failed, if it has. */
  readonly error: string | undefined;
}

export function isSame(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

/** The object or list that a text holds as JSON, if any. */
export function objectIn(text: string): object | undefined {
  try {
    return /^\s*[[{]/.test(text) ? (JSON.parse(text) as object) : undefined;
  } catch {
    return undefined;
  }
}
