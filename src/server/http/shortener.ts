import { shortId } from "../../base/clock.js";
import { type Data, Node } from "../../codec/data.js";
import { ADD, BEGIN, EMPTY, END, NAME_LENGTH } from "../../link/differences.js";
import { type Chain, chainsIn, digestOf, linkName, type Span, walk } from "./chains.js";

const MAX_GIVEN = 128;
const MAX_RECENT = 16;

/** What is known of the JSON of a list's item, and the name that it last had after the chain `before`. */
interface Item {
  readonly digest: string;
  before: string;
  name: string;
}

/** Gives the JSON of the engine's copies of items. It remembers each for as long as that copy lives. */
export class ItemTexts {
  readonly #items = new WeakMap<Node, Item>();

  /** The name of each beginning of a list, or nothing if an item must be read first. */
  namesOf(items: readonly Data[], json: ItemJson): string[] | undefined {
    const names: string[] = [];
    let before = EMPTY;
    for (const data of items) {
      const item = (data instanceof Node && this.#items.get(data)) || this.#learn(data, json);
      if (!item) return undefined;
      if (item.before !== before)
        Object.assign(item, { before, name: linkName(before, before === EMPTY ? "[" : ",", item.digest) });
      names.push((before = item.name));
    }
    return names;
  }

  #learn(data: Data, json: ItemJson): Item | undefined {
    const text = json(data);
    if (typeof text !== "string") return undefined;
    const item = { digest: digestOf(text, spanOf(text)), before: "", name: "" };
    if (data instanceof Node) this.#items.set(data, item);
    return item;
  }
}

type ItemJson = (item: Data) => string | Promise<string>;

function spanOf(text: string): Span {
  return { start: 0, end: text.length, chains: chainsIn(text) };
}

/** Starts the string that stands for a list. No value can hold it, since it is never sent. */
let standInPrefix: string | undefined;

/** Leaves out of one response's JSON what its client has: from earlier responses, or from earlier in this one. */
export class Shortener {
  readonly #given: readonly string[];
  readonly #known: Set<string>;
  /** By name: how to write each list that has a stand-in. */
  readonly #lists = new Map<string, () => void>();
  #recent: string[] = [];
  #out: string[] = [];

  /** `header` lists the names that the client has. */
  constructor(header: string) {
    this.#given = header.split(" ", MAX_GIVEN);
    this.#known = new Set(this.#given);
  }

  /** The header with which another response can take this one's place. */
  get header(): string {
    return [...new Set([...this.#recent, ...this.#given])].slice(0, MAX_GIVEN).join(" ");
  }

  /** A string that takes a list's place in the next text, so that only the items which the client lacks are written. */
  standIn(items: readonly Data[], texts: ItemTexts, json: ItemJson): string | undefined {
    const names = texts.namesOf(items, json);
    const name = names?.at(-1);
    if (!names || !name) return undefined;
    this.#lists.set(name, () => {
      this.#writeChain(names, (i) => {
        const text = json(items[i]) as string;
        this.#out.push(i === 0 ? "[" : ",");
        this.#writeSpan(text, spanOf(text));
      });
      this.#out.push("]");
    });
    return (standInPrefix ??= shortId() + shortId()) + name;
  }

  /** Every result must reach the client, in order. */
  readonly shorten = (json: string): string => {
    this.#out = [];
    this.#writeSpan(json, spanOf(json));
    this.#lists.clear();
    return this.#out.splice(0).join("");
  };

  #writeSpan(json: string, span: Span): void {
    const writeChain = (chain: Chain): void =>
      this.#writeChain(
        chain.map(({ name }) => name),
        (i) => this.#writeSpan(json, chain[i] as Span),
      );
    walk(span, (start, end) => this.#writeText(json.slice(start, end)), writeChain);
  }

  #writeText(text: string): void {
    const [first = "", ...rest] = this.#lists.size > 0 ? text.split(`"${standInPrefix}`) : [text];
    this.#out.push(first);
    for (const part of rest) {
      this.#lists.get(part.slice(0, NAME_LENGTH))?.();
      this.#out.push(part.slice(NAME_LENGTH + 1));
    }
  }

  #writeChain(names: readonly string[], writeLink: (index: number) => void): void {
    const had = names.findLastIndex((name) => this.#known.has(name));
    this.#out.push(BEGIN, names[had] ?? EMPTY);
    for (const [i, name] of names.entries()) {
      if (i > had) {
        writeLink(i);
        this.#out.push(ADD, name);
      }
      this.#known.add(name);
    }
    this.#out.push(END);
    const last = names.at(-1) as string;
    this.#recent = [last, ...this.#recent.filter((each) => each !== last)].slice(0, MAX_RECENT);
  }
}
