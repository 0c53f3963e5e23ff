import { isCommand } from "@langchain/langgraph/web";

/** An update can be a list of names and values. */
export function isFieldPair(value: unknown): value is [name: string, value: unknown] {
  return Array.isArray(value) && value.length === 2 && typeof value[0] === "string";
}

/** The fields that an update sets. It may be an object, a `Command`, a pair, or a list of any of these. */
export function fieldsOfUpdate(update: unknown): [name: string, value: unknown][] {
  if (isFieldPair(update)) return [update];
  if (Array.isArray(update)) return update.flatMap(fieldsOfUpdate);
  if (isCommand(update)) return fieldsOfUpdate(update.update);
  return typeof update === "object" && update !== null ? Object.entries(update) : [];
}
