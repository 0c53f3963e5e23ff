import { invalidArgument, quote } from "../../base/errors.js";

// LangGraph exports a `getTextAtPath`, but not the one that InMemoryStore uses: it knows neither `$`, `*` nor braces.

/** Takes a value to those that a path, or one step of it, leads to. */
export type Selector = (value: unknown) => unknown[];

const STEP = /\[(\*|-?\d+)\]|\{([^{}]*)\}|([^.[\]{}]+)|\./y;

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function stepOf([, index, choices, name]: RegExpExecArray): Selector {
  if (index === "*") return (value) => (Array.isArray(value) ? value : []);
  if (index !== undefined) return (value) => (Array.isArray(value) ? [value.at(Number(index))] : []);
  if (choices !== undefined) {
    const selectors = choices.split(",").flatMap((choice) => (choice.trim() ? selectorOf(choice.trim()) : []));
    return (value) => selectors.flatMap((select) => select(value));
  }
  if (name === "*") return (value) => (isObject(value) ? Object.values(value) : []);
  return name === undefined ? (value) => [value] : (value) => (isObject(value) ? [value[name]] : []);
}

function selectorOf(path: string): Selector {
  const steps: Selector[] = [];
  for (let at = /^\$($|[.[])/.test(path) ? 1 : 0; at < path.length; ) {
    STEP.lastIndex = at;
    const match = STEP.exec(path);
    if (!match) throw invalidArgument(`The index path ${quote(path)} is malformed at ${quote(path.slice(at))}.`);
    at += match[0].length;
    steps.push(stepOf(match));
  }
  return (value) => steps.reduce((values, step) => values.flatMap(step), [value]);
}

export function selectorsOf(paths: unknown, name: string): Selector[] {
  if (Array.isArray(paths) && paths.every((path) => typeof path === "string")) return paths.map(selectorOf);
  throw invalidArgument(`${name} must be a list of paths, such as ["text"].`);
}

/** JSON has no BigInt, and would show nothing of what a Map or a Set holds. */
function readable(_key: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}

/** The different texts to embed for a value. */
export function textsOf(value: unknown, selectors: readonly Selector[]): string[] {
  const texts = new Set<string>();
  for (const found of selectors.flatMap((select) => select(value))) {
    if (isObject(found)) texts.add(JSON.stringify(found, readable, 2) ?? "");
    else if (["string", "number", "boolean", "bigint"].includes(typeof found)) texts.add(String(found));
  }
  return [...texts];
}
