import type { Chunk } from "../../engine/index.js";
import { toolCallOfTask } from "../../pregel/index.js";
import { errorJson } from "../http/shapes.js";
import type { Frame } from "../http/sse.js";

interface TaskEvent {
  readonly id: string;
  readonly input?: unknown;
  readonly result?: unknown;
  readonly error?: unknown;
  readonly interrupts?: readonly unknown[];
}

/** The mode `lifecycle`: a frame when a subgraph starts, and one when it ends. It works these out from the mode `tasks`. */
export class Lifecycle {
  /** By the id of the task that has made the call, or that runs the subgraph. */
  readonly #calls = new Map<string, string | undefined>();
  readonly #open = new Map<string, string[]>();

  frameOf({ namespace, data }: Chunk): Frame | undefined {
    const task = data as TaskEvent;
    return "result" in task ? this.#end(task) : this.#start(task, namespace);
  }

  #start({ id, input }: TaskEvent, namespace: readonly string[]): Frame | undefined {
    this.#calls.set(id, toolCallOfTask(input));
    // A task that calls a subgraph again adds a number to the namespace.
    const path = namespace.slice(0, namespace.findLastIndex((part) => part.includes(":")) + 1);
    const caller = path.at(-1)?.split(":").at(-1);
    if (caller === undefined || this.#open.has(caller)) return undefined;
    this.#open.set(caller, path);
    return this.#frame(caller, path, { event: "started" });
  }

  #end({ id, error, interrupts }: TaskEvent): Frame | undefined {
    if (interrupts?.length) return this.#finish(id, { event: "interrupted" });
    return this.#finish(id, error ? { event: "failed", error: errorJson(error) } : { event: "completed" });
  }

  #finish(id: string, ending: object): Frame | undefined {
    const path = this.#open.get(id);
    const frame = path && this.#frame(id, path, ending);
    this.#open.delete(id);
    this.#calls.delete(id);
    return frame;
  }

  #frame(caller: string, namespace: string[], fields: object): Frame {
    const data = { ...fields, tool_call_id: this.#calls.get(caller), namespace };
    return { event: ["lifecycle", ...namespace].join("|"), data };
  }
}
