import { AIMessageChunk, type BaseMessage } from "@langchain/core/messages";
import { INTERRUPT } from "@langchain/langgraph/web";
import { type Chunk, requireEventId, type ThreadStatus } from "../../engine/index.js";
import { namespaceOfToken } from "../../pregel/index.js";
import { errorJson } from "../http/shapes.js";
import type { Frame } from "../http/sse.js";
import { fromProtocol } from "./from-protocol.js";
import { Lifecycle } from "./lifecycle.js";
import { payloadOf } from "./payloads.js";
import type { StreamMode } from "./request.js";

/** A stateless run's events have no ids, because its stream cannot be rejoined. */
export type Event = Chunk & { readonly id?: string };

/** The frames of one event. Each kind has a fixed place, so a frame's id does not depend on the modes asked for. */
type Frames = (Frame | false | undefined)[];

export interface FrameOptions {
  readonly runId: string;
  readonly modes: readonly StreamMode[];
  readonly subgraphs: boolean;
  /** Whether the events are those of protocol v2. */
  readonly protocol?: boolean;
  /** The id of the last frame that the client has. */
  readonly after?: string | undefined;
}

export function holdsInterrupts(data: unknown): boolean {
  return typeof data === "object" && data !== null && INTERRUPT in data;
}

/** Renders one run's events, which it must be given from the first. */
export class RunFrames {
  readonly #runId: string;
  readonly #modes: ReadonlySet<string>;
  readonly #subgraphs: boolean;
  readonly #after: string;
  readonly #translate: (event: Chunk) => Chunk | undefined;
  readonly #lifecycle: Lifecycle | undefined;
  #attempt = 1;
  #sentInterrupts = false;
  /** For the mode "messages": each message so far, until it is in the state, and the ids of those that are. */
  readonly #partial = new Map<string, AIMessageChunk>();
  readonly #complete = new Set<string>();

  constructor({ runId, modes, subgraphs, protocol, after = "" }: FrameOptions) {
    this.#after = after;
    this.#translate = protocol ? fromProtocol() : (event) => event;
    this.#lifecycle = modes.includes("lifecycle") ? new Lifecycle() : undefined;
    this.#subgraphs = subgraphs;
    this.#runId = runId;
    this.#modes = new Set(modes);
  }

  metadata(): Frame {
    return { event: "metadata", data: { run_id: this.#runId, attempt: this.#attempt } };
  }

  /** The frames of an event that the client lacks. */
  of(event: Event): Frame[] {
    const chunk = this.#translate(event);
    return (chunk ? this.#render(chunk) : []).flatMap((frame, place) => {
      const id = event.id && place > 0 ? `${event.id}-${place}` : event.id;
      return frame && (id === undefined || id > this.#after) ? { ...frame, id } : [];
    });
  }

  #render(chunk: Chunk): Frames {
    const { mode, data } = chunk;
    const namespace =
      this.#subgraphs || mode !== "messages"
        ? chunk.namespace
        : namespaceOfToken(chunk.namespace, (data as unknown[])[1]);
    if (mode === "restart") return this.#restart();
    if (mode === "end") return this.#end(data as ThreadStatus);
    const event = namespace.length > 0 ? [mode, ...namespace].join("|") : mode;
    const isShown = this.#subgraphs || namespace.length === 0;
    if (mode === "messages") {
      return [
        isShown && this.#modes.has("messages-tuple") && { event, data },
        ...this.#accumulate(data as [BaseMessage, unknown]),
      ];
    }
    const frame = isShown && this.#modes.has(mode) && { event, data: payloadOf(mode, data) };
    if (mode === "tasks") return [frame, this.#lifecycle?.frameOf(chunk)];
    if (event !== "values") return [frame];
    this.#sentInterrupts ||= holdsInterrupts(data);
    return [frame, this.#completed(data)];
  }

  /** At a second `metadata` frame, `useStream` drops the text that came after the last values. */
  #restart(): Frames {
    this.#attempt++;
    this.#sentInterrupts = false;
    this.#partial.clear();
    return [this.metadata()];
  }

  #end({ state, interrupts, error }: ThreadStatus): Frames {
    // Once a run's log is gone, only its end tells of its interrupts.
    const missed = !this.#sentInterrupts && (state === "interrupted" || state === "paused");
    const status = state === "failed" ? "error" : state === "stopped" ? "interrupted" : "success";
    return [
      missed && this.#modes.has("updates") && { event: "updates", data: { [INTERRUPT]: interrupts } },
      missed && this.#modes.has("values") && { event: "values", data: { [INTERRUPT]: interrupts } },
      state === "failed" && { event: "error", data: errorJson(error) },
      { event: "end", data: { run_id: this.#runId, status } },
    ];
  }

  #accumulate([chunk, metadata]: [BaseMessage, unknown]): Frames {
    if (!this.#modes.has("messages") || !AIMessageChunk.isInstance(chunk) || chunk.id === undefined) return [];
    const before = this.#partial.get(chunk.id);
    const message = before?.concat(chunk) ?? chunk;
    this.#partial.set(chunk.id, message);
    return [
      !before && { event: "messages/metadata", data: { [chunk.id]: { metadata } } },
      { event: "messages/partial", data: [message] },
    ];
  }

  #completed(values: unknown): Frame | false {
    if (!this.#modes.has("messages")) return false;
    const messages = [(values as { messages?: unknown } | null)?.messages ?? []].flat() as ({ id?: string } | null)[];
    const added = messages.filter(
      (message): message is { id: string } => !!message?.id && !this.#complete.has(message.id),
    );
    for (const { id } of added) {
      this.#complete.add(id);
      this.#partial.delete(id);
    }
    return added.length > 0 && { event: "messages/complete", data: added };
  }
}

/** The id that a client sent to rejoin a stream, or `undefined` for the whole run. */
export function frameIdOf(id: string | undefined): string | undefined {
  if (!id || id === "-1") return undefined;
  requireEventId(id.replace(/-\d$/, ""), "Last-Event-ID");
  return id;
}

/** A run as the frames of a classic stream. A frame can depend on earlier events, so a rejoin reads them all again. */
export async function* framesOf(events: AsyncIterable<Event>, options: FrameOptions): AsyncGenerator<Frame> {
  const frames = new RunFrames(options);
  if (!options.after) yield frames.metadata();
  for await (const event of events) yield* frames.of(event);
}
