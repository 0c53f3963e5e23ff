import { quote } from "../../base/errors.js";
import { CLASS_KEY, graphClassOf, isPlainOverwrite } from "../../pregel/index.js";
import { badRequest } from "./errors.js";

type Fields = Record<string, unknown>;

const MAX_DEPTH = 100;
const MESSAGE_CLASS = /^langchain(?:_core)?\/(?:messages|schema)\/(Human|AI|System|Tool|Remove)Message(?:Chunk)?$/;
/** RemoteGraph sends a command and its Sends with the names of their classes, which say nothing new in these places. */
const TAGGED_PLACE = /^command(\.goto(\.\d+)?)?$/;

export function isRecord(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The SDK sends a message instance as an `lc` record. This is the same message in the plain form. */
function plainMessage({ lc, type, id, kwargs }: Fields): Fields | undefined {
  if (lc !== 1 || type !== "constructor" || !Array.isArray(id) || !isRecord(kwargs)) return undefined;
  const kind = id.every((part) => typeof part === "string") ? MESSAGE_CLASS.exec(id.join("/"))?.[1] : undefined;
  return kind === undefined ? undefined : { ...kwargs, type: kind.toLowerCase() };
}

/** What LangChain, LangGraph or a careless merge would take an object for, if that is more than data. */
function disguiseOf(value: Fields): string | undefined {
  if (Object.hasOwn(value, "__proto__")) return 'a "__proto__" key';
  if (isRecord(value.constructor) && "prototype" in value.constructor) return 'a "constructor.prototype" key';
  if (typeof value.lc === "number" && typeof value.type === "string") return 'a serialized class (an "lc" record)';
  if (CLASS_KEY in value) return `a serialized Command, Send or Overwrite (an "${CLASS_KEY}" key)`;
  if (isPlainOverwrite(value)) return "the plain form of an Overwrite";
  return undefined;
}

/** Refuses parsed JSON that is too deep or could become an instance of a class. It changes `lc` messages in place. */
export function plainData(value: unknown, path: (string | number)[] = []): unknown {
  if (typeof value !== "object" || value === null) return value;
  const refuse = (what: string): never => {
    throw badRequest(`${path.length > 0 ? quote(path.join(".")) : "The body"} has ${what}, which is not accepted.`);
  };
  if (path.length >= MAX_DEPTH) refuse(`more than ${MAX_DEPTH} levels of nesting`);
  const data = (isRecord(value) ? (plainMessage(value) ?? value) : value) as Fields;
  if (graphClassOf(data) === (path.length === 1 ? "Command" : "Send") && TAGGED_PLACE.test(path.join(".")))
    delete data[CLASS_KEY];
  const disguise = isRecord(data) && disguiseOf(data);
  if (disguise) refuse(disguise);
  for (const key of Array.isArray(data) ? data.keys() : Object.keys(data)) {
    path.push(key);
    data[key] = plainData(data[key], path);
    path.pop();
  }
  return data;
}
