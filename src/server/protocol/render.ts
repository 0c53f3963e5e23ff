import { INTERRUPT, type Interrupt } from "@langchain/langgraph/web";
import type { LifecycleData } from "@langchain/protocol";
import { lastEventIds, logOfEventId, type RunEvent, type ThreadStatus } from "../../engine/index.js";
import { ClassicChunks } from "./classic-chunks.js";
import {
  answeredPayload,
  endingOf,
  endPayload,
  isWithin,
  type Payload,
  requestPayload,
  rootPayload,
  seqBefore,
  type WireEvent,
  wireEvent,
} from "./event.js";
import type { Questions } from "./questions.js";
import type { Transcript } from "./transcript.js";

/** A run's ending has the top of its range. */
const ENDING_SEQS = 2 ** 16;

/** How one stream shows one run. */
export interface RunView {
  readonly graphName: string;
  /** Whether to say that the run is running. */
  readonly announce: boolean;
  /** The interrupts to report as answered. */
  readonly answered: readonly string[];
  /** Whether the run may go on from an earlier state than the client has. */
  readonly rewinds: boolean;
  /** For a run that had ended before the stream opened, the interrupts that are still open. */
  readonly stillOpen: readonly Pick<Interrupt, "id">[] | undefined;
}

function keyOf({ namespace, node }: Payload): string {
  return JSON.stringify([namespace, node]);
}

/** Turns the events of one run into protocol events. An event has the same id in every stream that gives it. */
export class RunRenderer {
  readonly #view: RunView;
  readonly #transcript: Transcript;
  readonly #questions: Questions;
  #classic: ClassicChunks | undefined = new ClassicChunks();
  #seq: number | undefined;
  /** The first events of the messages and subgraphs that have not ended. */
  readonly #open = new Map<string, Payload>();
  /** Where each interrupt was raised. */
  readonly #raised = new Map<string | undefined, string[]>();

  constructor(view: RunView, transcript: Transcript, questions: Questions) {
    this.#view = view;
    this.#transcript = transcript;
    this.#questions = questions;
    questions.forget(view.answered);
    transcript.expectEdits();
    if (view.rewinds) transcript.correct("removals");
  }

  /** `closed` has the interrupts to take back, if this is the run's end. */
  render(event: RunEvent, closed: readonly string[]): WireEvent[] {
    const log = logOfEventId(event.id);
    const first = seqBefore(log) + 1;
    // The SDK reads the run's id from this prefix, to cancel a run that it has no other id for.
    const run = event.runId === undefined ? `${log}` : `synth:${event.runId}`;
    const events = this.#seq === undefined ? this.#beginning(run, first) : [];
    this.#seq ??= first + 1;
    const isLast = lastEventIds(log).includes(event.id);
    const ending = seqBefore(log + 1) + 1 - ENDING_SEQS;
    if (isLast) this.#seq = event.mode === "end" ? ending + 1 : ending;

    // What depends on how much of the run this stream has seen shares the next `seq`, so that the others keep theirs.
    const add = (name: string, payload: Payload, isCounted: boolean): void => {
      if (isCounted) this.#seq = (this.#seq as number) + 1;
      events.push(wireEvent(payload, `${run}:${name}`, this.#seq as number));
    };
    if (isLast || event.mode === "restart") {
      for (const [key, payload] of this.#cutOff(event)) add(`${event.id}:${encodeURIComponent(key)}`, payload, false);
    }
    if (event.mode === "end") {
      if (closed.length > 0) add("closed", answeredPayload(closed), false);
      this.#questions.forget(closed);
      for (const [name, payload] of this.#ending(event.data as ThreadStatus)) add(name, payload, true);
      return events;
    }
    if (isLast) this.#transcript.correct("replies");
    for (const [i, payload] of this.#payloads(event).entries()) {
      add(`${event.id}:${i}`, payload, true);
      if (payload.method !== "values" || payload.namespace.length > 0) continue;
      const corrections = this.#transcript.values(payload.data);
      for (const [name, data] of corrections) add(`${event.id}:${name}`, rootPayload("values", data), false);
    }
    return events;
  }

  #beginning(run: string, seq: number): WireEvent[] {
    const { announce, answered, graphName } = this.#view;
    const running = rootPayload("lifecycle", { event: "running", graph_name: graphName } satisfies LifecycleData);
    return [
      ...(announce ? [wireEvent(running, `${run}:running`, seq)] : []),
      ...(answered.length > 0 ? [wireEvent(answeredPayload(answered), `${run}:answered`, seq + 1)] : []),
    ];
  }

  /** Interrupts are reported only now, when the thread is free to take an answer. */
  *#ending(status: ThreadStatus): Generator<[name: string, Payload]> {
    const { stillOpen, graphName } = this.#view;
    for (const interrupt of status.interrupts) {
      const { id } = interrupt;
      if (stillOpen && !stillOpen.some((open) => open.id === id)) continue;
      this.#questions.ask(interrupt);
      yield [`input:${id}`, requestPayload(interrupt, this.#raised.get(id) ?? [])];
    }
    yield ["end", endPayload(status, graphName)];
  }

  /** Ends the messages and subgraphs that are left open, so that nobody waits for them. */
  *#cutOff({ mode, namespace, data }: RunEvent): Generator<[key: string, Payload]> {
    this.#classic?.reset(namespace);
    for (const [key, payload] of this.#open) {
      if (!isWithin(payload.namespace, namespace)) continue;
      if (payload.method === "messages") {
        yield [key, { ...payload, data: { event: "error", message: "The message was cut off." } }];
      } else if (mode === "end") {
        const event = endingOf(data as ThreadStatus);
        yield [key, { ...payload, data: { event, graph_name: (payload.data as LifecycleData).graph_name } }];
      } else continue;
      this.#open.delete(key);
    }
  }

  #payloads(event: RunEvent): Payload[] {
    const { mode, namespace, node, data } = event;
    if (mode === "restart") {
      for (const id of (data as { discarded: string[] }).discarded) this.#transcript.streamed(id);
      this.#transcript.correct("replies");
      return [];
    }
    // Version 3 begins each attempt with such an event. It does not know how the run ends, so ours replace it.
    if (mode === "lifecycle" && namespace.length === 0) {
      this.#classic = undefined;
      return [];
    }
    const payloads = this.#classic?.convert(event) ?? [{ method: mode, namespace, node, data }];
    return payloads.flatMap((payload) => this.#onWire(payload) ?? []);
  }

  #onWire(payload: Payload): Payload | undefined {
    const { method, namespace, node, data } = payload;
    if (method === "values") return this.#withoutInterrupts(payload);
    if (method === "updates" && node === INTERRUPT) return undefined;
    if (method.startsWith("custom:")) {
      return { method: "custom", namespace, data: { name: method.slice("custom:".length), payload: data } };
    }
    if (method !== "messages" && method !== "lifecycle") return payload;
    const { event, id } = data as { event: string; id?: string };
    if (event === "message-start" && id) this.#transcript.streamed(id);
    if (event === "message-start" || event === "started") this.#open.set(keyOf(payload), payload);
    else if (method === "lifecycle" || event === "message-finish") this.#open.delete(keyOf(payload));
    // The protocol requires a role, and LangGraph leaves out the usual one.
    return event === "message-start" ? { ...payload, data: { role: "ai", ...(data as object) } } : payload;
  }

  #withoutInterrupts(payload: Payload): Payload | undefined {
    if (!Array.isArray((payload.data as Record<string, unknown> | null | undefined)?.[INTERRUPT])) return payload;
    const { [INTERRUPT]: raised, ...values } = payload.data as { [INTERRUPT]: Interrupt[] };
    for (const { id } of raised) if (!this.#raised.has(id)) this.#raised.set(id, payload.namespace);
    return Object.keys(values).length > 0 ? { ...payload, data: values } : undefined;
  }
}
