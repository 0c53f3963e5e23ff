import { Command, isCommand, task } from "@langchain/langgraph/web";
import { type NodeConfig, withConfig } from "../context.js";
import type { Scratchpad } from "../interrupt.js";

/** LangGraph numbers the tasks that a node starts from 0. Each position of an answer gets a range far above those. */
const RANGE = 1_000_000;

/** Nested, so that a stream of messages does not take a saved message for a new one. Empty if the call threw. */
interface Saved {
  readonly result?: { readonly value?: unknown; readonly command?: ConstructorParameters<typeof Command>[0] };
}

/**
 * Runs `call` as a LangGraph task. The run then waits for it even if its node is interrupted, and the node gets the
 * saved result when it runs again. `position` is that of the answer that approved the call.
 */
export async function once(
  config: NodeConfig,
  pad: Scratchpad,
  name: string,
  position: number,
  call: () => Promise<unknown>,
): Promise<unknown> {
  let outcome: Promise<unknown> | undefined;
  const run = task(name, async (): Promise<Saved> => {
    try {
      const value = await (outcome = call());
      if (!isCommand(value)) return { result: { value } };
      return { result: { command: { update: value.update, goto: value.goto, graph: value.graph } } };
    } catch {
      // A task that throws fails the run. The caller gets the error instead, and may hand it to the model.
      return {};
    }
  });
  // A call that threw or was interrupted has no result, and is made again as the next task of its range.
  for (let index = (position + 1) * RANGE; ; index++) {
    // A task's id comes from this counter, which would otherwise depend on the order of concurrent calls.
    const { callCounter } = pad;
    pad.callCounter = index;
    const saved = withConfig(config, run);
    pad.callCounter = callCounter;
    const { result } = await saved;
    if (outcome) return outcome;
    if (result) return result.command ? new Command(result.command) : result.value;
  }
}
