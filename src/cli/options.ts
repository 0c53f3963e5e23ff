import { usageError } from "./errors.js";

export const KEY_VARIABLE: string = "LANGGRAPH_CHECKPOINT_KEY";

/** An option with a `value` takes one, which the help calls by that name. */
export const OPTIONS = {
  search: { value: "TEXT", help: "Only threads with each word of TEXT in their title, or at the start of their id" },
  limit: { value: "N", help: "Only the N threads that were used last" },
  checkpoint: { value: "ID", help: "The state at this checkpoint, and not the latest" },
  port: { value: "N", help: "The port to listen on. Default: a free one" },
  output: { value: "PATH", short: "o", help: "The file to create. Default: standard output" },
  "keep-last": { value: "N", help: "How many checkpoints stay in each thread. Required" },
  "all-scopes": { help: "Every scope, and the store without one" },
  scope: { value: "SCOPE", help: "The saver's scope. Default: none" },
  "table-prefix": { value: "PREFIX", help: "The saver's table prefix. Default: langgraph_" },
  "max-value-bytes": { value: "N", help: "The saver's maxValueBytes. Default: 32 MiB" },
  json: { help: "Print the result as JSON" },
  help: { short: "h", help: "Print this help" },
} as const satisfies Record<string, { value?: string; short?: string; help: string }>;

export type OptionName = keyof typeof OPTIONS;

export type Options = {
  readonly [Name in OptionName]?: (typeof OPTIONS)[Name] extends { value: string } ? string : boolean;
};

/** Those that every command takes. */
export const COMMON_OPTIONS: readonly OptionName[] = ["scope", "table-prefix", "max-value-bytes", "json", "help"];

export function countOption(
  options: Options,
  name: OptionName,
  min: number,
  max: number = Infinity,
): number | undefined {
  const text = options[name];
  if (typeof text !== "string") return undefined;
  if (/^\d{1,15}$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  throw usageError(`--${name} takes a whole number ${range}, and got "${text}".`);
}

/** It is not an option, since other users of a machine can see a command's arguments. */
export function keyFromEnvironment(): Uint8Array | undefined {
  const text = process.env[KEY_VARIABLE]?.trim();
  if (!text) return undefined;
  const key = Buffer.from(text, /^[\da-f]+$/i.test(text) ? "hex" : "base64");
  if (/^[\w+/-]+=*$/.test(text) && [16, 24, 32].includes(key.length)) return new Uint8Array(key);
  throw usageError(`${KEY_VARIABLE} must be a key of 16, 24 or 32 bytes, in hex or base64.`);
}
