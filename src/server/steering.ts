import { endsInOpenCall, type Engine, listsAt, stateWhenAsked } from "../engine/index.js";
import { fieldsOfUpdate, type Graph, middlewareFields } from "../pregel/index.js";
import { messagesIn } from "./input-messages.js";
import type { RunSpec } from "./runs.js";

// The ways in which a run does more than a chat's user could.

type RunContext = ReturnType<Engine["host"]["named"]>;

interface Action {
  readonly name?: unknown;
}

function isSet(part: unknown): boolean {
  return part !== undefined && Object.keys(Object(part)).length > 0;
}

/** Middleware reads its rules and limits from the context, and keeps its counts in the state. */
async function setsMiddleware(graph: Graph, { input, command, config }: RunSpec): Promise<boolean> {
  const { state, context } = await middlewareFields(graph);
  const sets = (given: unknown, names: string[]): boolean =>
    fieldsOfUpdate(given).some(([name]) => names.includes(name));
  // An agent that a node or a tool calls cannot be listed, and gets the same context.
  return sets(config.context, [...context, "interruptOn"]) || (!command && sets(input, [...state, "jumpTo"]));
}

/** A message takes the place of the stored one with its id. */
async function replacesOthers(thread: RunContext, { input, checkpoint }: RunSpec): Promise<boolean> {
  const ids = new Set(messagesIn(input).flatMap(({ id }) => id ?? []));
  if (ids.size === 0) return false;
  const named = (await listsAt(thread, checkpoint?.checkpoint_id)).flat().filter((item) => ids.has(Object(item).id));
  return messagesIn(named).some(({ type }) => type !== "human");
}

/** A regeneration starts before a model's call. From after it, a run would repeat calls that were approved once. */
async function replaysCalls(engine: Engine, thread: RunContext, { input, checkpoint }: RunSpec): Promise<boolean> {
  if (!checkpoint || input !== undefined) return false;
  const { head, isBusy } = await engine.view(thread.threadId);
  // A run that has not ended would move the thread on before this one starts.
  if (checkpoint.checkpoint_id === head?.history.latest && !isBusy) return false;
  return Boolean(checkpoint.checkpoint_ns) || (await listsAt(thread, checkpoint.checkpoint_id)).some(endsInOpenCall);
}

/** The tool that each decision of a `HITLResponse` names by an edit. */
function editedTools(answer: unknown): unknown[] {
  const { decisions } = Object(answer) as { decisions?: unknown };
  return Array.isArray(decisions) ? decisions.map((each) => (each?.editedAction as Action | undefined)?.name) : [];
}

/** LangChain's middleware lets an edit call any of the agent's tools. */
async function swapsTool(thread: RunContext, resume: unknown): Promise<boolean> {
  const byId = Object(resume) as Record<string, unknown>;
  if ([resume, ...Object.values(byId)].flatMap(editedTools).every((name) => name === undefined)) return false;
  return (await stateWhenAsked(thread)).status.interrupts.some(({ id, value }) => {
    const { actionRequests } = Object(value) as { actionRequests?: Action[] };
    return editedTools(byId[id] ?? resume).some((name, i) => name !== undefined && name !== actionRequests?.[i]?.name);
  });
}

/** An input that comes with an answer is not used. A stateless run has no `thread`. */
export async function steers(
  engine: Engine,
  graph: Graph,
  thread: RunContext | undefined,
  spec: RunSpec,
): Promise<boolean> {
  const { input, command, breakpoints } = spec;
  if ([command?.goto, command?.update, ...Object.values(breakpoints ?? {})].some(isSet)) return true;
  if (!command && messagesIn(input).some(({ type }) => type !== "human")) return true;
  if (await setsMiddleware(graph, spec)) return true;
  if (!thread) return false;
  if (command) return swapsTool(thread, command.resume);
  return (await replacesOthers(thread, spec)) || replaysCalls(engine, thread, spec);
}
