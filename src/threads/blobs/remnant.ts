import { asList, malformed, type Wire } from "../../codec/cbor.js";
import { type Data, Node } from "../../codec/data.js";
import { LIST, REMNANT } from "../../codec/tags.js";
import { type Content, contentOf, fromWire } from "../../codec/wire.js";
import { ALL_TEXT, clipSpans, coversSpans, joinSpans, type Span } from "./uses.js";

// What a prune leaves of a blob from which other values take only some content. That content stays at the same position
// and offsets, so no reference changes, and the rest is erased. To a reader it is an object like any other.

/** The spans that a remnant has kept. It is `undefined` for any other blob. */
export function keptSpans(wire: Wire): Span[] | undefined {
  if (!Array.isArray(wire) || wire[0] !== REMNANT || wire[1] !== "spans") return undefined;
  const bounds = [wire[2]].flat().slice(1).map(Number);
  return bounds.flatMap((start, i) => (i % 2 ? [] : [[start, bounds[i + 1] ?? 0]]));
}

/** The content that a blob holds. It is `undefined` if the blob also holds something else, as a message does. */
export function heldSpans(wire: Wire): Span[] | undefined {
  return typeof wire === "string" || wire instanceof Uint8Array ? [[0, wire.length]] : keptSpans(wire);
}

/** Whether a blob has all of its content. A join always has. */
export function isIntact(wire: Wire): boolean {
  const kept = keptSpans(wire);
  return !kept || coversSpans(kept, heldSpans(asList(wire).at(-1)) ?? []);
}

/** `base`, with these spans taken from `content`. */
function overlay(base: Content, content: Content, spans: readonly Span[]): Content {
  if (typeof base === "string") {
    const text = spans.reduce(
      (done, [start, end]) => done + base.slice(done.length, start) + (content as string).slice(start, end),
      "",
    );
    return text + base.slice(text.length);
  }
  const bytes = new Uint8Array(base);
  for (const [start, end] of spans) bytes.set((content as Uint8Array).subarray(start, end), start);
  return bytes;
}

/** `used` must be joined. */
export function remnantOf(data: Data, used: readonly Span[]): Node {
  const content = contentOf(data);
  const spans = clipSpans(used, [0, content.length]);
  const zeros = typeof content === "string" ? "\0".repeat(content.length) : new Uint8Array(content.length);
  // Where the content is bytes, a reference to the blob's text means a string beside them.
  const text = used.at(-1)?.[1] === ALL_TEXT[1] && typeof content !== "string" ? (data as Node).text : "";
  return new Node(
    REMNANT,
    ["spans", "text", "content"],
    [new Node(LIST, undefined, spans.flat()), text, overlay(zeros, content, spans)],
  );
}

/** A stored remnant, completed by what another store has of the same blob. `encode` gets a new one. */
export function completeRemnant(ours: Wire, theirs: Wire, encode: (remnant: Node) => Wire): Wire {
  if (isIntact(theirs)) return theirs;
  if (isIntact(ours)) return ours;
  const [base, content] = [ours, theirs].map((wire) => contentOf(fromWire(wire))) as [Content, Content];
  if (typeof base !== typeof content || base.length !== content.length) malformed();
  const added = clipSpans(joinSpans(keptSpans(theirs) ?? []), [0, base.length]);
  return encode(remnantOf(overlay(base, content, added), joinSpans([...(keptSpans(ours) ?? []), ...added])));
}
