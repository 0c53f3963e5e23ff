import { SupervisorState } from "../runs/index.js";
import { coreOf } from "./core.js";

// All that an adapter needs to supervise the runs of a saver.

export type { AlarmClaims, RunSupervisor, SupervisedLocks, SupervisorState } from "../runs/index.js";

/** `what` names the argument in the error. */
export function supervisorStateOf(saver: unknown, what: string): SupervisorState {
  return new SupervisorState(coreOf(saver, what).records);
}
