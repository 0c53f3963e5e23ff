import type { Serializable } from "@langchain/core/load/serializable";
import { ChatPromptValue, ImagePromptValue, StringPromptValue } from "@langchain/core/prompt_values";
import * as prompts from "@langchain/core/prompts";
import { COMMAND_SYMBOL, Command, Overwrite, Send } from "@langchain/langgraph/web";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import { defineOwn, type Fields, setOwn, type TypeCodec } from "../codec/type-codec.js";
import { MESSAGE_CODECS } from "./messages.js";
import * as tags from "../codec/tags.js";
import { graphClassOf } from "../pregel/index.js";

/** For a LangGraph class. Its constructor transforms arguments, so fields are assigned. */
function graphCodec(
  tag: number,
  name: string,
  keys: readonly string[],
  createEmpty: (fields: Fields) => object,
): TypeCodec<Fields> {
  return {
    tag,
    test: (value) => graphClassOf(value) === name,
    fields: (value) => Object.fromEntries(keys.flatMap((key) => (value[key] === undefined ? [] : [[key, value[key]]]))),
    build: (fields) => Object.assign(createEmpty(fields), Object.fromEntries(keys.map((key) => [key, fields[key]]))),
  };
}

/** Any other `Serializable` is stored as a plain object of its fields, without those listed in `lc_secrets`. */
const serializable: TypeCodec<Serializable> = {
  tag: tags.RECORD,
  test: (value) => "lc_kwargs" in value && "lc_namespace" in value,
  fields(value) {
    const secrets = Object.keys(value.lc_secrets ?? {}).map((path) => path.split("."));
    const own = Object.entries(value).filter(([key]) => !key.startsWith("lc_"));
    return omitPaths({ ...value.lc_kwargs, ...Object.fromEntries(own) }, secrets);
  },
  build: (fields) => fields,
};

function omitPaths(fields: Fields, paths: readonly string[][]): Fields {
  const kept: Fields = {};
  for (const [key, value] of Object.entries(fields)) {
    const below = paths.filter(([first]) => first === key).map((path) => path.slice(1));
    if (below.some((path) => path.length === 0)) continue;
    setOwn(
      kept,
      key,
      below.length > 0 && value && typeof value === "object" ? omitPaths(value as Fields, below) : value,
    );
  }
  return kept;
}

/** In the order of their tags. They add nothing to a bundle, since LangGraph's own serializer imports them. */
const PROMPT_CLASSES: readonly { new (fields: never): object; lc_name(): string }[] = [
  StringPromptValue,
  ChatPromptValue,
  ImagePromptValue,
  prompts.PromptTemplate,
  prompts.ChatPromptTemplate,
  prompts.MessagesPlaceholder,
  prompts.HumanMessagePromptTemplate,
  prompts.AIMessagePromptTemplate,
  prompts.SystemMessagePromptTemplate,
  prompts.ChatMessagePromptTemplate,
  prompts.ImagePromptTemplate,
  prompts.DictPromptTemplate,
];

/** Recognized by `lc_name`, which survives minification and is the same in every copy of @langchain/core. */
const promptCodecs = PROMPT_CLASSES.map(
  (Class, index): TypeCodec<Serializable> => ({
    tag: tags.FIRST_PROMPT + index,
    test: (value) => serializable.test(value) && (value.constructor as typeof Class).lc_name?.() === Class.lc_name(),
    fields: (value) => serializable.fields(value),
    build(fields) {
      // Constructors check and transform their arguments, so the fields are assigned afterwards.
      const prompt = new Class({ ...fields, validateTemplate: false } as never);
      for (const [key, value] of Object.entries({ ...fields, lc_kwargs: fields })) defineOwn(prompt, key, value);
      return prompt;
    },
  }),
);

const GRAPH_CODECS: readonly TypeCodec[] = [
  graphCodec(tags.SEND, "Send", ["node", "args", "timeout"], () => new Send("", undefined)),
  graphCodec(tags.OVERWRITE, "Overwrite", ["__overwrite__"], () => new Overwrite(undefined)),
  graphCodec(tags.DELTA_SNAPSHOT, "DeltaSnapshot", ["value"], () => new DeltaSnapshot(undefined)),
  graphCodec(tags.COMMAND, "Command", ["graph", "update", "resume", "goto"], (fields) =>
    Object.assign(new Command({}), { [COMMAND_SYMBOL]: fields }),
  ),
];

/** As data it would come back without its methods, and fail far from the cause. */
const runnable: TypeCodec = {
  tag: tags.RECORD,
  test: (value) => "lc_runnable" in value,
  fields() {
    throw new Error("it is a runnable, which cannot be revived. Pass it in the run's context, or add it to types.");
  },
};

/** The first codec that fits a value stores it. */
export const LANGCHAIN_CODECS: readonly TypeCodec[] = [
  ...MESSAGE_CODECS,
  ...GRAPH_CODECS,
  ...promptCodecs,
  runnable,
  serializable,
];
