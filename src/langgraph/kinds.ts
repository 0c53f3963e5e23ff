import type { Serializable } from "@langchain/core/load/serializable";
import { COMMAND_SYMBOL, Command, Overwrite, Send } from "@langchain/langgraph/web";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { type Fields, type Kind, setOwn } from "../codec/kind.js";
import { MESSAGE_KINDS } from "./messages.js";
import * as tags from "../codec/tags.js";

/** One of LangGraph's own classes, which are known by `lg_name`. Their constructors rework what they are given. */
function graphKind(
  tag: number,
  name: string,
  keys: readonly string[],
  blank: (fields: Fields) => object,
): Kind<Fields> {
  return {
    tag,
    test: (value) => (value as Fields).lg_name === name,
    fields: (value) => Object.fromEntries(keys.flatMap((key) => (value[key] === undefined ? [] : [[key, value[key]]]))),
    build: (fields) => Object.assign(blank(fields), Object.fromEntries(keys.map((key) => [key, fields[key]]))),
  };
}

/** A `Serializable` of the user's own comes back as a plain object with its fields, less those that it calls secret. */
const serializable: Kind<Serializable> = {
  tag: tags.RECORD,
  test: (value) => "lc_kwargs" in value && "lc_namespace" in value,
  fields(value) {
    const secrets = Object.keys(value.lc_secrets ?? {}).map((path) => path.split("."));
    const own = Object.entries(value).filter(([key]) => !key.startsWith("lc_"));
    return without({ ...value.lc_kwargs, ...Object.fromEntries(own) }, secrets);
  },
  build: (fields) => fields,
};

function without(fields: Fields, paths: readonly string[][]): Fields {
  const kept: Fields = {};
  for (const [key, value] of Object.entries(fields)) {
    const below = paths.filter(([first]) => first === key).map((path) => path.slice(1));
    if (below.some((path) => path.length === 0)) continue;
    setOwn(kept, key, below.length > 0 && value && typeof value === "object" ? without(value as Fields, below) : value);
  }
  return kept;
}

export const LANGCHAIN_KINDS: readonly Kind[] = [
  ...MESSAGE_KINDS,
  graphKind(tags.SEND, "Send", ["node", "args", "timeout"], () => new Send("", undefined)),
  graphKind(tags.OVERWRITE, "Overwrite", ["__overwrite__"], () => new Overwrite(undefined)),
  graphKind(tags.DELTA_SNAPSHOT, "DeltaSnapshot", ["value"], () => new DeltaSnapshot(undefined)),
  graphKind(tags.COMMAND, "Command", ["graph", "update", "resume", "goto"], (fields) =>
    Object.assign(new Command({}), { [COMMAND_SYMBOL]: fields }),
  ),
  serializable,
];
