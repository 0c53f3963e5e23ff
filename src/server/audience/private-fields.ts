import { isCommand } from "@langchain/langgraph/web";
import { invalidArgument, quote } from "../../base/errors.js";
import {
  fieldNames,
  fieldsOfUpdate,
  type Graph,
  graphClassOf,
  graphsIn,
  isFieldPair,
  mayHaveField,
} from "../../pregel/index.js";
import { badRequest } from "../http/errors.js";

/** Such as `__interrupt__`. These are no fields of a state. */
const LANGGRAPH_KEY = /^__\w+__$/;

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** An instance of the application's own class, which JSON shows by its fields. */
function isBareInstance(value: unknown): boolean {
  return Object.prototype.toString.call(value) === "[object Object]" && !("toJSON" in (value as object));
}

/** The fields of the state that a client neither sees nor sets, in every graph and subgraph. */
export class PrivateFields {
  readonly #names: ReadonlySet<string>;
  readonly #graphs: readonly Graph[];
  #areUsed: Promise<boolean> | undefined;

  /** It throws for a name that no graph has, since the field that was meant would be public. */
  constructor(names: readonly string[], graphs: readonly Graph[]) {
    const unknown = names.find((name) => !graphs.some((graph) => mayHaveField(graph, name)));
    if (unknown !== undefined) {
      throw invalidArgument(
        `privateFields names ${quote(unknown)}, which is in the state of none of the graphs. If it is a field of a ` +
          'graph that a node or a tool calls, start its name with "_" instead.',
      );
    }
    this.#names = new Set(names);
    this.#graphs = graphs;
  }

  /** Whether the application has named any, or one of its graphs or their subgraphs has one. */
  areUsed(): Promise<boolean> {
    const hasAny = (graphs: Map<string, Graph>): boolean =>
      [...graphs.values()].some((graph) => fieldNames(graph, "state").some(this.has));
    return (this.#areUsed ??= Promise.all(this.#graphs.map(graphsIn)).then(
      (all) => this.#names.size > 0 || all.some(hasAny),
    ));
  }

  /** The first private field that a state or an update has. */
  firstIn(value: unknown): string | undefined {
    return fieldsOfUpdate(value).find(([name]) => this.has(name))?.[0];
  }

  readonly has = (name: string): boolean =>
    this.#names.has(name) || (name.startsWith("_") && !LANGGRAPH_KEY.test(name));

  /** A state, an update, a `Command` or a list of them, without its private fields. The other fields' values stay whole. */
  omit<T>(value: T): T {
    if (Array.isArray(value)) return this.#withoutPairs(value).map((each) => this.omit(each)) as T;
    if (isCommand(value)) return this.scrub(value) as T;
    if (!isPlain(value) || !Object.keys(value).some(this.has)) return value;
    return Object.fromEntries(Object.entries(value).filter(([name]) => !this.has(name))) as T;
  }

  /** As `omit`, at every depth. It is for a value of unknown shape, which may hold a state anywhere. */
  scrub(value: unknown): unknown {
    if (Array.isArray(value)) return this.#withoutPairs(value).map((each) => this.scrub(each));
    const isCarrier = typeof value === "object" && value !== null && graphClassOf(value) !== undefined;
    const holdsPrivate = isBareInstance(value) && Object.keys(value as object).some(this.has);
    if (!isPlain(value) && !isCarrier && !holdsPrivate) return value;
    const { toJSON } = value as { toJSON?: () => object };
    const fields = Object.entries(isCarrier && toJSON ? toJSON.call(value) : (value as object)).filter(
      ([name]) => !this.has(name),
    );
    return Object.fromEntries(fields.map(([name, field]) => [name, this.scrub(field)]));
  }

  /** Throws if a client's input or update has a private field. `where` names it in the request. */
  refuse(value: unknown, where: string): void {
    const found = this.firstIn(value);
    if (found !== undefined) throw badRequest(`${quote(`${where}.${found}`)} is private, and a request cannot set it.`);
  }

  #withoutPairs(list: readonly unknown[]): unknown[] {
    return list.filter((each) => !(isFieldPair(each) && this.has(each[0])));
  }
}
