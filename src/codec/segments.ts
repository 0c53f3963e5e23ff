import type { Content } from "./wire.js";

// An encrypted store shares content only by whole segments. If a match could end anywhere, a row's size would tell how
// much of a guess is right. So would cuts at intervals, which text in front of a secret can shift through it. Here the
// three units before a place decide whether it can be a cut. Text further away can only leave such a cut out.

const MIN_SEGMENT = 32;
/** A word is cut only this far from both its ends, so a key or a password stays whole. */
const MARGIN = 128;
const NEWLINE = 10;
const SPACE = 32;
const COMMA = 44;

export function unitAt(content: ArrayLike<number> | string, index: number): number {
  return typeof content === "string" ? content.charCodeAt(index) : (content[index] as number);
}

/** The offsets at which segments start, and then the content's length. A segment is a line, or 100 to 300 units. */
export function cutsOf(content: Content): number[] {
  const cuts = [0];
  const cut = (at: number): unknown => at - (cuts.at(-1) as number) >= MIN_SEGMENT && cuts.push(at);
  // One of 256 numbers. It goes by differences, so that a run of one unit, which has no better place, gives 0.
  const drawAt = (at: number): number => {
    const last = unitAt(content, at - 1);
    const mixed = Math.imul(((unitAt(content, at - 3) - last) << 16) + unitAt(content, at - 2) - last, 0x9e3779b1);
    return Math.imul(mixed, 2 * last + 1) >>> 24;
  };
  let [wordStart, lineStart, line, lastLine] = [0, 0, 0, 0];
  for (let at = 0; at <= content.length; at++) {
    const unit = unitAt(content, at);
    line = (Math.imul(line, 31) + unit) | 0;
    if (at < content.length && unit !== SPACE && unit !== NEWLINE && unit !== COMMA) continue;
    for (let inner = wordStart + MARGIN; inner < at - MARGIN; inner++) if (drawAt(inner) < 2) cut(inner);
    if (at === content.length) break;
    if (at - wordStart >= 3 && drawAt(at) < (unit === COMMA ? 32 : 8)) cut(at + 1);
    wordStart = at + 1;
    if (unit !== NEWLINE) continue;
    // Short lines could be guessed one by one.
    if (at - lineStart >= MIN_SEGMENT || line === lastLine) cut(at + 1);
    [lineStart, lastLine, line] = [at + 1, line, 0];
  }
  if (cuts.at(-1) !== content.length) cuts.push(content.length);
  return cuts;
}
