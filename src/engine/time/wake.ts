import { StaleError } from "../../base/conflict.js";
import { isDue, type RunChange, useEvents } from "../../runs/index.js";
import { endOfStopped, endStep } from "../execute/endings.js";
import { planWake } from "../planning.js";
import { claimWork } from "../shared-step.js";
import { planStep } from "../state/plan.js";
import { type GraphState, openPauses } from "../state/status.js";
import { dueOf } from "../state/waits.js";
import { type Decision, type Takeover, takeOver } from "../takeover.js";

/** Goes on with a waiting run, if its time or its event has come. */
export async function wake(takeover: Takeover, state: GraphState): Promise<Decision | "busy"> {
  const { host, caller, context, run } = takeover;
  if (!isDue(run.due)) return "busy";
  const planned = await planWake(context, state);
  // An event of another name has made it due.
  if (!planned)
    return { change: (change) => change.apply(run, { type: "wait", due: dueOf(openPauses(state.root, state.plan)) }) };
  const { plan, events = [] } = planned;
  // With its hub out of reach, this throws, and the run stays due.
  const outcome = await claimWork(context, state, caller.signal);
  if (outcome === "moved") throw new StaleError();
  if (outcome !== "granted") return { change: await endStep(context, run, endOfStopped(state)) };
  const storePlan = await planStep(context, plan);
  const change = (change: RunChange): void => {
    change.apply(run, { type: "wake", owner: host.id });
    change.tx.isNews = true;
    storePlan(change);
    useEvents(change, run.id, events);
  };
  return takeOver(takeover, state.plan, change, { plan, found: state, retry: host.retry, isWoken: true });
}
