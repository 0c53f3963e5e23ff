// The reference model of a thread's runs. It is told in which order the store saw runs arrive, start, get cancelled and
// end, and by which call. It says whether each of those was allowed, and what the chat must hold as a result.

const CANCELS = [undefined, "stop", "close", "rollback"];
const stronger = (a, b) => (CANCELS.indexOf(b) > CANCELS.indexOf(a) ? b : a);

export class Model {
  /** In the order of their arrival. */
  runs = [];
  /**
   * - `inputs`: the user's messages, in order.
   * - `notes`: the answers' updates.
   * - `refused`: the messages that the next input leaves out, if the model has refused the conversation.
   * - `doubtsAll`: whether the last input followed a refusal, so that another one takes all unanswered messages.
   */
  chat = { inputs: [], notes: [], refused: undefined, doubtsAll: false };
  /** For each approved tool call, the number of the last call that may run it. */
  #approvals = new Map();
  #fail;

  constructor(fail) {
    this.#fail = fail;
  }

  get unfinished() {
    return this.runs.filter(({ outcome }) => !outcome);
  }

  /** Notes a crash, a fault or a jump of the clock on the runs that it can affect. */
  trouble(kind) {
    for (const run of this.unfinished) run.troubles.add(kind);
  }

  isApproved(ref, call) {
    return call.number <= this.#approvals.get(ref);
  }

  /** `hasCancelled` says whether the runs before it were cancelled in the same commit. */
  arrive(call, id, hasCancelled) {
    const ahead = this.unfinished;
    const { strategy, served, closes } = call;
    const run = { id, call, cancel: closes ? call.cancel : undefined, troubles: troublesOf([call, ...ahead]) };
    if (call.run || !strategy || call.isMalformed) this.#fail(`${call.label} stored a run that it should not have.`);
    if (strategy === "reject" && ahead.some(({ cancel }) => !cancel)) this.#fail(`${call.label} was not rejected.`);
    // durableThread interrupts only what is alive, and finishes what seems to have crashed.
    const mayFinish = !served && !hasCancelled && ahead.some(mayBeAbandoned);
    if ((strategy === "interrupt" && !mayFinish) || strategy === "rollback") {
      for (const each of ahead) this.#cancel(each, strategy === "interrupt" ? "close" : "rollback", !each.call.served);
    }
    this.runs.push((call.run = run));
  }

  /** A cancel that no new run explains. It comes from a client that names the run, or from a stop. */
  cancel(run, cancel, by) {
    const isStopped = by.stop && (run.before || by.stop.calls.includes(run.call));
    const isAsked = by.target === run ? cancel === by.cancel : isStopped && cancel === (by.cancel ?? "stop");
    if (!isAsked) this.#fail(`Nobody asked for the ${cancel} of ${run.call.label}, which ${by.label} stored.`);
    this.#cancel(run, cancel, false);
  }

  #cancel(run, cancel, sparesQueued) {
    const isDropped = cancel === "rollback" || (run.call.strategy === "enqueue" && !sparesQueued && !run.cancel);
    if (!run.before && isDropped) run.isDropped = true;
    run.cancel = stronger(run.cancel, cancel);
  }

  /** `forks` says whether the checkpoint of an edit is still an earlier one of the thread. */
  start(run, forks) {
    const { label, name, kept, note, approves = [] } = run.call;
    if (run !== this.unfinished[0] || run.isDropped) this.#fail(`${label} started out of turn.`);
    const { inputs, notes, refused } = (run.before = this.chat);
    for (const ref of approves) this.#approvals.set(ref, Infinity);
    if (!name) this.chat = { ...this.chat, refused: undefined, notes: note ? [...notes, note] : notes };
    else if (forks) this.chat = { inputs: [...kept, name], notes: [], doubtsAll: !!refused };
    else
      this.chat = { inputs: [...inputs.filter((each) => !refused?.includes(each)), name], notes, doubtsAll: !!refused };
  }

  /** `unanswered` are the user's messages at the end of the state. `calls` is how many calls have been made so far. */
  end(run, { outcome, error }, unanswered, calls) {
    const allowed = outcomesOf(run, error);
    if (!allowed.includes(outcome))
      this.#fail(`${run.call.label} ended ${outcome} (${error?.message}), and not ${allowed.join(" or ")}.`);
    Object.assign(run, { outcome, error });
    if (!run.before) return;
    if (outcome === "rolledBack") {
      this.chat = run.before;
      // A process that has lost the run may still be running its tools.
      for (const ref of run.call.approves ?? []) this.#approvals.set(ref, calls);
    } else if (error?.message === "Injected 400") {
      this.chat = { ...this.chat, refused: this.chat.doubtsAll ? unanswered : unanswered.slice(-1) };
    }
  }
}

export function troublesOf(affected) {
  return new Set(affected.flatMap(({ troubles }) => [...troubles]));
}

/** Whether the run's process may be dead, may seem so, or may have given up on storing the run. */
export function mayBeAbandoned({ troubles }) {
  return ["crash", "freeze", "store"].some((kind) => troubles.has(kind));
}

function outcomesOf(run, error) {
  const { call, cancel, troubles } = run;
  if (cancel === "rollback") return ["rolledBack"];
  if (run.isDropped) return ["cancelled"];
  if (!run.before) {
    // What it refers to can be gone when its turn comes.
    const refusal = call.name
      ? call.kept && "invalid_argument"
      : call.approves
        ? "unknown_interrupt"
        : "unfinished_run";
    return refusal && error?.code === refusal ? ["failed"] : call.name || call.approves ? [] : ["finished"];
  }
  const natural = !call.name
    ? ["finished", "interrupted"]
    : [call.request.includes("pay") ? "interrupted" : "finished"];
  // A subagent that fails asks nobody.
  const mayFail = troubles.has("model") || troubles.has("store");
  if (mayFail && call.request?.includes("ask:pay")) natural.push("finished");
  const isInjected = /Injected/.test(error?.message) && mayFail;
  if (isInjected || (error?.name === "CrashLoop" && mayBeAbandoned(run))) natural.push("failed");
  // A cancel may come too late for a graph that has reached its end.
  if (cancel === "close") return ["cancelled", ...natural.filter((each) => each === "finished")];
  // An answer or a resume takes the place of a run that has crashed.
  return cancel || run.isReplaced ? ["cancelled", ...natural] : natural;
}
