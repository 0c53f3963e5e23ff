import { EMPTY, NAME_LENGTH } from "../../link/differences.js";

// Finds the chains of a JSON text: each long array, wide object and long string, with a name for each of its beginnings.

const MIN_LENGTH = 1024;
/** An object with fewer fields is a wrapper, whose first fields differ from one event to the next. */
const MIN_FIELDS = 16;

/** A part of the text, and the outermost chains in it. */
export interface Span {
  readonly start: number;
  readonly end: number;
  readonly chains: readonly Chain[];
}

/** An item with the bracket or comma before it. The closing bracket is in no link, so that a longer list begins alike. */
export interface Link extends Span {
  readonly name: string;
}

export type Chain = readonly Link[];

interface Container {
  /** Where each item starts, and how many of `chains` are before it. */
  readonly cuts: [start: number, chains: number][];
  readonly chains: Chain[];
}

/** A 64-bit hash. The platform's own digests are asynchronous, and a turn takes thousands. */
class Hash {
  #low = 0x9e3779b9;
  #high = 0x7f4a7c15;

  add(text: string, start: number = 0, end: number = text.length): void {
    let low = this.#low;
    let high = this.#high;
    for (let i = start; i < end; i++) {
      low = Math.imul(low ^ text.charCodeAt(i), 0x85ebca6b);
      low ^= low >>> 15;
      high = Math.imul(high + low, 0xc2b2ae35);
      high ^= high >>> 13;
    }
    this.#low = low ^ (end - start);
    this.#high = high;
  }

  get name(): string {
    return [this.#high, this.#low].map((half) => (half >>> 0).toString(36).padStart(NAME_LENGTH / 2, "0")).join("");
  }
}

/** Visits a span in order: the text between its chains, and each chain. */
export function walk(
  { start, end, chains }: Span,
  onText: (start: number, end: number) => void,
  onChain: (chain: Chain) => void,
): void {
  let at = start;
  for (const chain of chains) {
    onText(at, (chain[0] as Link).start);
    onChain(chain);
    at = (chain.at(-1) as Link).end;
  }
  onText(at, end);
}

/** A hash of a span, in which each chain counts by its name. */
export function digestOf(text: string, span: Span): string {
  const hash = new Hash();
  walk(
    span,
    (start, end) => hash.add(text, start, end),
    (chain) => hash.add((chain.at(-1) as Link).name),
  );
  return hash.name;
}

/** The name of the chain `before` with one more link, which is its `first` character and then a text with this digest. */
export function linkName(before: string, first: string, digest: string): string {
  const hash = new Hash();
  hash.add(before + first + digest);
  return hash.name;
}

function chainOf(text: string, spans: readonly Span[]): Chain {
  let name = EMPTY;
  return spans.map((span) => {
    name = linkName(name, text.charAt(span.start), digestOf(text, { ...span, start: span.start + 1 }));
    return { ...span, name };
  });
}

/** The position after the string that opens at `start`. */
function endOfString(text: string, start: number): number {
  for (let end = start; ; ) {
    end = text.indexOf('"', end + 1);
    let slashes = 0;
    while (text[end - 1 - slashes] === "\\") slashes++;
    if (slashes % 2 === 0) return end + 1;
  }
}

function chainsOfContainer(text: string, { cuts, chains }: Container, end: number): Chain[] {
  const start = cuts[0]?.[0] as number;
  if (end - start < MIN_LENGTH || (text[start] === "{" && cuts.length < MIN_FIELDS)) return chains;
  const spans = cuts.map(([from, first], i) => ({
    start: from,
    end: cuts[i + 1]?.[0] ?? end,
    chains: chains.slice(first, cuts[i + 1]?.[1]),
  }));
  return [chainOf(text, spans)];
}

/** `text` is the result of `JSON.stringify`. */
export function chainsIn(text: string): Chain[] {
  const outer: Container[] = [];
  let inner: Container = { cuts: [], chains: [] };
  for (let at = text.length < MIN_LENGTH ? text.length : 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') {
      const end = endOfString(text, at);
      if (end - at >= MIN_LENGTH) inner.chains.push(chainOf(text, [{ start: at, end, chains: [] }]));
      at = end - 1;
    } else if (char === ",") inner.cuts.push([at, inner.chains.length]);
    else if (char === "[" || char === "{") {
      outer.push(inner);
      inner = { cuts: [[at, 0]], chains: [] };
    } else if (char === "]" || char === "}") {
      const found = chainsOfContainer(text, inner, at);
      inner = outer.pop() as Container;
      for (const chain of found) inner.chains.push(chain);
    }
  }
  return inner.chains;
}
