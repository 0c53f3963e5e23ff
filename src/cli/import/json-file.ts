import { createReadStream, statSync } from "node:fs";
import { JSONParser } from "@streamparser/json";
import { throwIfAborted } from "../../base/errors.js";
import { CommandError } from "../errors.js";

/** Takes a value and the keys that lead to it. */
export type Visit = (keys: readonly string[], value: unknown) => void;

function versionOf(path: string): string {
  const { size, mtimeMs } = statSync(path);
  return `${size} ${mtimeMs}`;
}

/** Visits the values at some paths of a JSON file, and holds one at a time. */
export async function visitJson(path: string, paths: string[], signal: AbortSignal, visit: Visit): Promise<void> {
  const version = versionOf(path);
  const parser = new JSONParser({ paths, keepStack: false, stringBufferSize: 64 * 1024 });
  const found: Parameters<Visit>[] = [];
  let fault: Error | undefined;
  parser.onValue = ({ stack, key, value }) =>
    void found.push([[...stack.slice(1).map((each) => each.key), key].map(String), value]);
  parser.onError = (error) => (fault ??= error);
  for await (const chunk of createReadStream(path)) {
    throwIfAborted(signal);
    parser.write(chunk as Buffer);
    if (fault) break;
    for (const each of found.splice(0)) visit(...each);
  }
  // The server rewrites the whole file in place, so what was read may be parts of two.
  if (versionOf(path) !== version) {
    throw new CommandError(
      `${path} was rewritten while it was read. Try again when "langgraph dev" is idle or stopped.`,
    );
  }
  if (fault) throw new CommandError(`${path} is damaged: it is not valid JSON.`, { cause: fault });
  if (!parser.isEnded) throw new CommandError(`${path} is cut short: its JSON does not end.`);
}
