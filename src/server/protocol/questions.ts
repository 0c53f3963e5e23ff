import type { Interrupt } from "@langchain/langgraph/web";
import { toJson } from "../http/json.js";

type Question = Pick<Interrupt, "id" | "value">;

/** The interrupts that the client of one stream may be showing. */
export class Questions {
  /** Their values as JSON, by id. */
  readonly #shown = new Map<string | undefined, string>();

  /** Notes that the client is asked this. Returns whether that is news to it. */
  ask({ id, value }: Question): boolean {
    const isNew = !this.#shown.has(id);
    this.#shown.set(id, toJson(value));
    return isNew;
  }

  forget(ids: readonly string[]): void {
    for (const id of ids) this.#shown.delete(id);
  }

  /** The ids of those that are not among `open`. A node's next question has the id of its last. */
  outside(open: readonly Question[]): string[] {
    const values = new Map(open.map(({ id, value }) => [id, toJson(value)]));
    return [...this.#shown].flatMap(([id, value]) => (id === undefined || values.get(id) === value ? [] : id));
  }
}
