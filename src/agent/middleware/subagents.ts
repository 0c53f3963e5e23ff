// deepagents gives a subagent its parent's tools, but not its middleware. So the rules go down in the config of the
// task that calls the subagent, and are applied where the subagent calls a tool.
import { createAgent, type ToolCallRequest } from "langchain";
import { CheckpointError } from "../../base/errors.js";
import { answerFor, batchDecision, bindTask } from "../../langgraph/approvals/bind.js";
import { askedAbout, keyOf, passedMiddleware } from "../../langgraph/approvals/questions.js";
import {
  aroundTools,
  ask,
  beforeAgentTools,
  graphNamespace,
  type NodeConfig,
  type ToolUse,
} from "../../pregel/index.js";
import { actionSchema, requestFor, responseSchema } from "./review.js";
import { type Options, perCallQuestion, reviewOf, rulesOf } from "./rules.js";

/** The rules of an agent, and the namespace of its graph. */
interface Inherited {
  readonly options: Options;
  readonly ns: string;
}

/** In `configurable`: those of the agents around a task. */
const INHERITED = /* @__PURE__ */ Symbol("inherited rules");

/** On batched middleware, and on any copy of it: its options. */
const RULES = /* @__PURE__ */ Symbol("rules");

/** The options of the batched middleware that an agent has been made with. */
const placed = /* @__PURE__ */ new WeakSet<Options>();

let isWatchingAgents = false;

function inheritedBy({ configurable }: NodeConfig): readonly Inherited[] {
  return (configurable as { [INHERITED]?: Inherited[] } | undefined)?.[INHERITED] ?? [];
}

/** Gives an agent's rules to one of its tasks that call tools, and so to the graphs that those call. */
export function handOn(options: Options, task: NodeConfig): void {
  const ns = graphNamespace(task);
  // A task that is retried has them already.
  const others = inheritedBy(task).filter((each) => each.options !== options || each.ns !== ns);
  Object.assign(task.configurable ?? {}, { [INHERITED]: [...others, { options, ns }] });
}

/** Batched middleware runs in an earlier step than the tools, which a continued run skips. So its agent hands the rules on. */
export function handedOnByAgent<Middleware extends object>(middleware: Middleware, options: Options): Middleware {
  if (!isWatchingAgents) {
    beforeAgentTools(createAgent({ model: "unused", tools: [] }), ({ [RULES]: own }: { [RULES]?: Options }) => {
      if (!own) return undefined;
      placed.add(own);
      return (task) => handOn(own, task);
    });
    isWatchingAgents = true;
  }
  return { ...middleware, [RULES]: options };
}

/** Subagents would otherwise run unguarded, in silence. */
export function requireHandedOn(options: Options): void {
  if (placed.has(options)) return;
  throw new CheckpointError(
    "unavailable",
    "The rules of humanInTheLoopMiddleware cannot reach subagents. List it, or a spread copy of it, among the " +
      "middleware of createAgent, and install only one copy of langchain.",
  );
}

/** Interrupts if the rules pick the call. The answer is taken as for any guard that is gone. */
async function askUnder(options: Options, use: ToolUse): Promise<void> {
  const { tool, call, config } = use;
  const { state } = config as { state?: unknown };
  const review = await reviewOf(options, { toolCall: call, tool, state, runtime: config } as ToolCallRequest);
  if (!review) return;
  // The form of `per_call` needs the id of a model's call.
  const [value, schema] =
    options.interruptMode === "per_call" && use.isCall
      ? perCallQuestion(review, tool)
      : [requestFor([review]), { responseSchema: responseSchema([review], actionSchema(tool)) }];
  ask(config, value, { ...schema, key: keyOf(use), position: Infinity });
}

async function guard(use: ToolUse): Promise<unknown> {
  const { config, call } = use;
  const ns = graphNamespace(config);
  const outer = use.clearedBy ? [] : inheritedBy(config).filter((each) => each.ns !== ns);
  const picks = ({ options }: Inherited): boolean =>
    Object.hasOwn(rulesOf(options, (config as { context?: unknown }).context), call.name);
  if (!outer.some(picks)) return use.run();
  await bindTask(config);
  // The subagent's own guard may have got a decision already.
  if (batchDecision(use) || passedMiddleware(use)) return use.run();
  const asked = askedAbout(use, false);
  if (asked) return answerFor(use, asked);
  for (const { options } of outer) await askUnder(options, use);
  return use.run();
}

/** From now on, the rules that a task has been given hold in the graphs that its tools call. */
export function guardSubagents(): void {
  aroundTools(guard);
}
