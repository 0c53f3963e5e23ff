// The content of a message, as LangChain's blocks and as the AI SDK's parts.
import { invalidArgument, quote } from "../base/errors.js";
import type { Fields, Message, Part, UIMessage } from "./shapes.js";

const MEDIA = ["image", "audio", "video"];
const DATA_URL = /^data:([^;,]*)[^,]*;base64,/;

function firstText(...values: unknown[]): string | undefined {
  return values.find((value) => typeof value === "string");
}

/** LangChain has two generations of file blocks, and passes on those of OpenAI, Anthropic and Google. */
function fileOf(block: Fields): Part[] {
  const file = Object(block.image_url ?? block.source ?? block.inlineData ?? block) as Fields;
  const kind = String(block.type).replace("_url", "");
  const given = firstText(file.mimeType, file.mime_type, file.media_type);
  const data = file.source_type === "text" || file.type === "text" ? undefined : firstText(file.data);
  const url = firstText(block.image_url, file.url, data && `data:${given ?? ""};base64,${data}`);
  if (!url) return [];
  const mediaType = given ?? (DATA_URL.exec(url)?.[1] || `${MEDIA.includes(kind) ? kind : "*"}/*`);
  const filename = firstText(Object(block.metadata).filename, block.filename);
  return [{ type: "file", mediaType, url, ...(filename !== undefined && { filename }) }];
}

function partsOfBlock(given: unknown): Part[] {
  const block = (typeof given === "string" ? { type: "text", text: given } : Object(given)) as Fields;
  const { type } = block;
  if ([...MEDIA, "file", "image_url", "document", "inlineData"].includes(type as string)) return fileOf(block);
  const isThought = type === "reasoning" || type === "thinking";
  const text = isThought || type === "text" ? firstText(block.reasoning, block.thinking, block.text) : undefined;
  return text ? [{ type: isThought ? "reasoning" : "text", text }] : [];
}

/** Neighbours of one kind become one part, so that a message's tokens add up to the parts of the whole. */
export function joined(parts: readonly Part[]): Part[] {
  const all: Part[] = [];
  for (const part of parts) {
    const last = all.at(-1);
    if (last?.type !== part.type || last.text === undefined) all.push(part);
    else all[all.length - 1] = { type: part.type, text: last.text + (part.text ?? "") };
  }
  return all;
}

/** The text, reasoning and files of a message or of a token. */
export function contentOf({ content, additional_kwargs: extra }: Message): Part[] {
  const parts = [content].flat().flatMap(partsOfBlock);
  if (parts.some(({ type }) => type === "reasoning")) return joined(parts);
  // DeepSeek and OpenAI put their reasoning beside the content.
  const thoughts = [{ text: extra?.reasoning_content }, Object(extra?.reasoning).summary].flat() as unknown[];
  return joined([
    ...thoughts.flatMap((each) => partsOfBlock({ type: "reasoning", text: Object(each).text })),
    ...parts,
  ]);
}

function blockOf({ type, text, url, mediaType = "", filename }: Part): Fields {
  if (type === "text") return { type, text };
  if (type !== "file" || typeof url !== "string")
    throw invalidArgument(`A user's message can have text, and files with a url. It has a part ${quote(type)}.`);
  const prefix = DATA_URL.exec(url)?.[0];
  return {
    type: MEDIA.find((kind) => mediaType.startsWith(`${kind}/`)) ?? "file",
    ...(prefix ? { data: url.slice(prefix.length) } : { url }),
    mimeType: mediaType,
    ...(filename !== undefined && { metadata: { filename } }),
  };
}

export function humanMessageOf({ id, parts, metadata }: UIMessage): Message {
  // Providers convert LangChain's standard blocks only in a message that is marked as having them.
  const content =
    parts.length === 1 && parts[0]?.type === "text"
      ? { content: parts[0].text }
      : { content: parts.map(blockOf), response_metadata: { output_version: "v1" } };
  return { type: "human", id, ...content, ...(metadata != null && { additional_kwargs: { ui_metadata: metadata } }) };
}

export function userMessageOf(message: Message, id: string): UIMessage {
  const metadata = message.additional_kwargs?.ui_metadata;
  return { id, role: "user", parts: contentOf(message), ...(metadata != null && { metadata }) };
}
