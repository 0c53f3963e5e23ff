import { ADD, BEGIN, EMPTY, END, NAME_LENGTH } from "../link/differences.js";

// What a client keeps of the responses about one thread, and how it fills in what a later one leaves out.

/** The lists whose beginnings a request names, and the large texts that it names beside them. */
const MAX_LISTS = 6;
const MAX_LARGE = 24;
const LARGE_LENGTH = 4096;
// oxlint-disable-next-line no-control-regex
const MARK = /[\u0001-\u0003]/g;

type Part = string | Piece;

/** A chain: an earlier one, and one more text, in which other chains may stand. */
interface Piece {
  readonly name: string;
  readonly before: Piece | undefined;
  readonly parts: readonly Part[];
}

interface OpenChain {
  last: Piece | undefined;
  parts: Part[];
}

function textsOf(last: Piece | undefined, out: string[]): void {
  const chain: Piece[] = [];
  for (let piece = last; piece; piece = piece.before) chain.push(piece);
  for (const { parts } of chain.reverse())
    for (const part of parts) {
      if (typeof part === "string") out.push(part);
      else textsOf(part, out);
    }
}

/** A chain's name, and those of its beginnings at growing distances, of which one outlasts an edit. */
function namesAlong(last: Piece): string[] {
  const names: string[] = [];
  let distance = 0;
  for (let piece: Piece | undefined = last; piece; piece = piece.before, distance++)
    if ((distance & (distance - 1)) === 0) names.push(piece.name);
  return names;
}

/** It never drops a piece, since a response that is under way may refer to any. */
export class Pieces {
  /** The characters that it holds. */
  size = 0;
  readonly #byName = new Map<string, Piece>();
  #lists: Piece[] = [];
  #large: [length: number, name: string][] = [];

  /** The value of the header that tells a server what it can leave out. */
  get known(): string {
    const names = [EMPTY, ...this.#lists.flatMap(namesAlong), ...this.#large.map(([, name]) => name)];
    return [...new Set(names)].join(" ");
  }

  /** The text as it would be without marks. */
  async *fill(source: AsyncIterable<string>): AsyncGenerator<string> {
    const open: OpenChain[] = [];
    let rest = "";
    for await (const more of source) {
      const text = rest + more;
      const out: string[] = [];
      rest = text.slice(this.#read(text, open, out));
      const filled = out.join("");
      if (filled) yield filled;
    }
    if (rest || open.length > 0) throw new TypeError("The response was cut off.");
  }

  /** Returns how much of the text it has read. It leaves a mark whose name is incomplete. */
  #read(text: string, open: OpenChain[], out: string[]): number {
    for (let at = 0; ; ) {
      MARK.lastIndex = at;
      const index = MARK.exec(text)?.index ?? text.length;
      const chain = open.at(-1);
      if (index > at) (chain?.parts ?? out).push(text.slice(at, index));
      const mark = text[index];
      at = index + (mark === END ? 1 : 1 + NAME_LENGTH);
      if (at > text.length) return index;
      const name = text.slice(index + 1, at);
      if (mark === BEGIN) open.push({ last: this.#find(name), parts: [] });
      else if (!chain) throw new TypeError("The response has a stray mark.");
      else if (mark === ADD) Object.assign(chain, { last: this.#add(name, chain), parts: [] });
      else {
        open.pop();
        const last = this.#used(chain.last as Piece);
        if (open.length > 0) open.at(-1)?.parts.push(last);
        else textsOf(last, out);
      }
    }
  }

  #find(name: string): Piece | undefined {
    const piece = this.#byName.get(name);
    if (piece || name === EMPTY) return piece;
    throw new TypeError("The response leaves out a part that this client does not have.");
  }

  #add(name: string, { last: before, parts }: OpenChain): Piece {
    const known = this.#byName.get(name);
    if (known) return known;
    const piece = { name, before, parts };
    const length = parts.reduce((sum, part) => sum + (typeof part === "string" ? part.length : 0), 0);
    this.#byName.set(name, piece);
    this.size += length;
    if (length >= LARGE_LENGTH)
      this.#large = [[length, name] as [number, string], ...this.#large].sort(([a], [b]) => b - a).slice(0, MAX_LARGE);
    return piece;
  }

  #used(last: Piece): Piece {
    if (last.before) this.#lists = [last, ...this.#lists.filter((each) => each !== last)].slice(0, MAX_LISTS);
    return last;
  }
}
