// deepagents gives a subagent its parent's tools, but not its middleware. So the rules go down in the config of the
// tool that calls the subagent, and are applied where the subagent calls a tool.
import type { AIMessage } from "@langchain/core/messages";
import type { ToolCallRequest } from "langchain";
import { answerFor, batchDecision, bindTask } from "../../langgraph/approvals/bind.js";
import { askedAbout, keyOf, passedMiddleware } from "../../langgraph/approvals/questions.js";
import { BATCH_NODE } from "../../langgraph/approvals/recall.js";
import { aroundTools, ask, graphNamespace, replyOf, runsBeside, type ToolUse } from "../../pregel/index.js";
import { actionSchema, requestFor, responseSchema } from "./review.js";
import { type Options, perCallQuestion, reviewOf, rulesOf } from "./rules.js";

/** The rules of an agent, and the namespace of its graph. */
interface Inherited {
  readonly options: Options;
  readonly ns: string;
}

/** In `configurable`: those of the agents around a task. */
const INHERITED = /* @__PURE__ */ Symbol("inherited rules");

const reviewed = /* @__PURE__ */ new WeakMap<AIMessage, Options>();

/**
 * The batched mode has no hook in the step that calls tools, so a run that begins at that step cannot tell whose rules
 * it has. It takes those of all batched middleware in the process. Where a tool has two, it asks about every call.
 */
const batched: NonNullable<Options["interruptOn"]> = /* @__PURE__ */ Object.create(null);

/** Makes the rules known to the calls of a message. */
export function handOn(options: Options, reply: AIMessage | undefined): void {
  if (reply) reviewed.set(reply, options);
}

function ownRules({ config }: ToolUse): Options | undefined {
  const reply = replyOf(config);
  return (reply && reviewed.get(reply)) ?? (runsBeside(config, BATCH_NODE) ? { interruptOn: batched } : undefined);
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
  const inherited = (config.configurable as { [INHERITED]?: Inherited[] })[INHERITED] ?? [];
  const ns = graphNamespace(config);
  const outer = use.clearedBy ? [] : inherited.filter((each) => each.ns !== ns);
  const picks = ({ options }: Inherited): boolean =>
    Object.hasOwn(rulesOf(options, (config as { context?: unknown }).context), call.name);
  const own = use.isCall ? ownRules(use) : undefined;
  const within = own ? use.with({ [INHERITED]: [...inherited, { options: own, ns }] }) : use;
  if (!outer.some(picks)) return within.run();
  await bindTask(config);
  // The subagent's own guard may have got a decision already.
  if (batchDecision(use) || passedMiddleware(use)) return within.run();
  const asked = askedAbout(within, false);
  if (asked) return answerFor(within, asked);
  for (const { options } of outer) await askUnder(options, use);
  return within.run();
}

/** From now on, the rules of a middleware hold in the graphs that its agent's tools call. */
export function guardSubagents({ interruptOn = {}, interruptMode }: Options): void {
  aroundTools(guard);
  if (interruptMode === "per_call") return;
  for (const [name, rule] of Object.entries(interruptOn)) {
    if (rule) batched[name] = (batched[name] ?? rule) === rule ? rule : { allowedDecisions: ["approve", "reject"] };
  }
}
