import { ADD, BEGIN, EMPTY, END } from "../../link/differences.js";
import { type Chain, chainsIn, type Span, walk } from "./chains.js";

const MAX_GIVEN = 128;
const MAX_RECENT = 16;

/** Leaves out of one response's JSON what its client has: from earlier responses, or from earlier in this one. */
export class Shortener {
  readonly #given: readonly string[];
  readonly #known: Set<string>;
  #recent: string[] = [];

  /** `header` lists the names that the client has. */
  constructor(header: string) {
    this.#given = header.split(" ", MAX_GIVEN);
    this.#known = new Set(this.#given);
  }

  /** The header with which another response can take this one's place. */
  get header(): string {
    return [...new Set([...this.#recent, ...this.#given])].slice(0, MAX_GIVEN).join(" ");
  }

  /** Every result must reach the client, in order. */
  readonly shorten = (json: string): string => {
    const out: string[] = [];
    const writeSpan = (span: Span): void => walk(span, (start, end) => out.push(json.slice(start, end)), writeChain);
    const writeChain = (chain: Chain): void => {
      const had = chain.findLastIndex(({ name }) => this.#known.has(name));
      out.push(BEGIN, chain[had]?.name ?? EMPTY);
      for (const [i, link] of chain.entries()) {
        if (i > had) {
          writeSpan(link);
          out.push(ADD, link.name);
        }
        this.#known.add(link.name);
      }
      out.push(END);
      const name = chain.at(-1)?.name as string;
      this.#recent = [name, ...this.#recent.filter((each) => each !== name)].slice(0, MAX_RECENT);
    };
    writeSpan({ start: 0, end: json.length, chains: chainsIn(json) });
    return out.join("");
  };
}
