import { InvalidNamespaceError } from "@langchain/langgraph-checkpoint";
import { toId } from "../../base/arguments.js";
import { invalidArgument, quote } from "../../base/errors.js";

// These are the rules of LangGraph's stores. Older releases do not export them, and have fewer.

function checkLabel(label: unknown): void {
  if (typeof label !== "string") {
    throw new InvalidNamespaceError(`Namespace labels must be strings, but got ${typeof label}.`);
  }
  if (label === "") throw new InvalidNamespaceError("Namespace labels cannot be empty strings.");
  if ([".", ":", "\0"].some((character) => label.includes(character))) {
    throw new InvalidNamespaceError(`Namespace labels cannot contain periods, colons or NUL bytes: ${quote(label)}.`);
  }
}

/** A checked copy of a namespace. */
export function labelsOf(namespace: string[], allowEmpty: boolean): string[] {
  if (!Array.isArray(namespace)) throw invalidArgument('A namespace must be a list of labels, such as ["users", id].');
  if (namespace.length === 0 && !allowEmpty) throw new InvalidNamespaceError("Namespace cannot be empty.");
  for (const label of namespace) checkLabel(label);
  toId(namespace.join("."), "The namespace");
  return [...namespace];
}

/** `put` refuses LangGraph's own root, which `batch` may write to. */
export function refuseReservedRoot(labels: readonly string[]): void {
  if (labels[0] === "langgraph") throw new InvalidNamespaceError('Root label for namespace cannot be "langgraph".');
}
