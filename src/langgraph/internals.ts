import { invalidArgument } from "../base/errors.js";
import type { Writer } from "../threads/checkpoints/writer.js";
import type { Engine } from "../threads/session/session.js";
import type { Values } from "./values.js";

/** What a saver shares with the rest of this package, and with nobody else. */
export interface Internals {
  readonly engine: Engine;
  readonly writer: Writer;
  readonly values: Values;
}

export const INTERNALS: WeakMap<object, Internals> = new WeakMap();

/** `what` names the argument in the error. */
export function internalsOf(saver: unknown, what: string): Internals {
  const internals = INTERNALS.get(saver as object);
  if (internals) return internals;
  throw invalidArgument(`${what} must be a saver from langgraph-checkpoint-edge.`);
}
