import { hasCode } from "../base/errors.js";
import { capture, type CaptureOptions, tooLarge } from "./capture.js";
import { type Data, Node, sizeOf } from "./data.js";
import { LIST } from "./tags.js";

/** With every repeat counted, a fan-out may be this many times the size limit. */
export const MAX_FAN_OUT: number = 16;

/** The length of the strings in `data` that are in `seen`, to which it adds the others. */
function repeatedText(data: Data, seen: Set<string>): number {
  if (data instanceof Node) return data.values.reduce((sum: number, value) => sum + repeatedText(value, seen), 0);
  if (typeof data !== "string") return 0;
  if (seen.has(data)) return data.length;
  seen.add(data);
  return 0;
}

/**
 * Captures a list whose items repeat one another. A repeated string counts once towards the size limit, since it is
 * shared in memory and in the store. Objects and bytes count each time, since a read makes a copy for each item.
 */
export function captureFanOut(list: readonly unknown[], name: string, options: CaptureOptions): Data {
  try {
    return capture(list, name, options);
  } catch (error) {
    if (!hasCode(error, "limit_exceeded")) throw error;
  }
  // An older LangGraph stores the pair [seen, sends].
  if (list.length === 2 && Array.isArray(list[1])) {
    return new Node(LIST, undefined, [capture(list[0], name, options), captureFanOut(list[1], name, options)]);
  }
  const { maxSize } = options;
  const seen = new Set<string>();
  const items: Data[] = [];
  let [size, repeated] = [2, 0];
  for (const item of list) {
    // Wrapped in a list, so that the limit on nesting counts that level.
    const [data] = (capture([item], name, options) as Node).values;
    items.push(data);
    size += sizeOf(data) + 1;
    repeated += repeatedText(data, seen);
    if (size - repeated > maxSize || size > MAX_FAN_OUT * maxSize) throw tooLarge(`The value at ${name}`, maxSize);
  }
  return new Node(LIST, undefined, items);
}
