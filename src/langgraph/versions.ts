/** The width of the counter in the versions that LangGraph's Python savers write. */
const COUNTER_DIGITS = 32;

/**
 * A version that sorts after `current`. LangGraph compares text versions as text, so this raises the first
 * zero-padded counter, and appends one if there is none.
 */
export function nextTextVersion(current: string): string {
  const [, prefix, counter] = /^(|.*?\D)(0\d+)/s.exec(current) ?? [];
  if (counter === undefined) return `${current}.${"1".padStart(COUNTER_DIGITS, "0")}`;
  return `${prefix}${String(BigInt(counter) + 1n).padStart(counter.length, "0")}`;
}
