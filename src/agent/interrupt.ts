import { optionsOf } from "../base/arguments.js";
import { ask, type InterruptOptions, type NodeConfig, parallelCallId } from "../pregel/index.js";

/**
 * Interrupts under a `key`. The answer comes back to the call with that key, in whatever order calls are made.
 *
 * @example
 * await Promise.all(files.map(async (file) => interrupt(config, await diff(file), { key: file })));
 */
export function interrupt<Answer = unknown>(
  config: NodeConfig,
  value: unknown,
  options: InterruptOptions & { readonly key: string },
): Answer;
/**
 * Pauses the graph until a person answers, in any runtime. The node then runs again from its start, and this
 * returns the answer. `options` are those of LangGraph's `interrupt()`.
 *
 * @example
 * const approved = interrupt<boolean>(config, { question: "Send the email?" });
 */
export function interrupt<Answer = unknown>(config: NodeConfig, value: unknown, options?: InterruptOptions): Answer;
export function interrupt(config: NodeConfig, value: unknown, options?: InterruptOptions & { key?: string }): unknown {
  const given = optionsOf(options, "interrupt", { responseSchema: true, key: true });
  const parts = [parallelCallId(config), given.key];
  const key = parts.some((part) => part !== undefined) ? JSON.stringify(parts) : undefined;
  return ask(config, value, { ...given, key }).answer;
}
