// What a caller may be told, given what the model knows of its run.
import { replyTo } from "./agent.js";
import { mayBeAbandoned, troublesOf } from "./model.js";
import { caller } from "./world.js";

const STATUS_AT_END = { finished: "idle", cancelled: "stopped", rolledBack: "stopped" };

const lineOf = ({ type, text, content }) => `${type}: ${text ?? content.map?.(({ text }) => text).join("") ?? content}`;
const linesOf = (state) => (state?.messages ?? []).map(lineOf).join(" | ");

function explains(call, error) {
  const { troubles, run, stop } = call;
  const { code = error.text && JSON.parse(error.text).error, message } = error;
  if (call.isMalformed) return !call.served || error.status === 422;
  if (call.mustSucceed) return false;
  if (run?.error && message.includes(run.error.message)) return true;
  if (/Injected/.test(message))
    return troubles.has("store") || (troubles.has("model") && (!run || mayBeAbandoned(run) || !!run.cancel));
  if (error.status === 500) return troubles.has("store");
  // A call that recovers has no run of its own, and is told of the one that it has run.
  if (code === "aborted") return stop || (call.strategy ? run?.cancel : call.sawCancel());
  if (code === "lease_lost") return mayBeAbandoned(call) || (run && mayBeAbandoned(run));
  if (code === "thread_busy") return call.strategy === "reject" && call.sawBusy && !run;
  return !run?.before && code === call.mayBeRefused;
}

/** Follows a call to its end, which must be a success or an error that the model can explain. */
export function track({ world, tab }, label, facts, act) {
  const { model, calls } = world;
  const live = model.unfinished;
  const known = model.runs.length;
  const call = {
    ...facts,
    tab,
    label: `${label} [${calls.length + 1}]`,
    number: calls.length + 1,
    isOpen: true,
    troubles: troublesOf(live),
    sawBusy: live.some(({ cancel }) => !cancel),
    sawCancel: () => [...live, ...model.runs.slice(known)].some(({ cancel }) => cancel),
  };
  calls.push(call);
  world.log.push(`${tab.name}: ${call.label}`);
  const onEnd = () => {
    world.log.push(`  ${call.label} ended`);
    if (call.isMalformed) world.fail(`${call.label} was not refused.`);
  };
  const onError = (error) => {
    world.log.push(`  ${call.label} threw ${error.code ?? error.status ?? error.message}`);
    if (!tab.isDead && !explains(call, error) && !(error.cause instanceof Error && explains(call, error.cause)))
      world.fail(`${call.label} threw ${error.stack}`);
  };
  caller
    .run(call, async () => act(call))
    .then(onEnd, onError)
    .finally(() => (call.isOpen = false));
}

/** Checks the final state that a caller got from a graph that came to its end or to an interrupt. */
export function checkReply(world, call, state) {
  const { run, name, label } = call;
  if (name && !state.__interrupt__ && lineOf(state.messages.at(-1)) !== `ai: ${replyTo(name)}`)
    world.fail(`${label} got no reply.`);
  if (!run) return world.fail(`${label} succeeded with no run.`);
  // A graph's own result stands even if its end could not be stored, and another process then ends the run.
  if (mayBeAbandoned(run)) return;
  if (run.outcome !== (state.__interrupt__ ? "interrupted" : "finished"))
    world.fail(`${label} succeeded, but its run is ${run.outcome}.`);
  if (state.messages && linesOf(state) !== linesOf(run.state))
    world.fail(`${label} got ${linesOf(state)}, and not ${linesOf(run.state)}.`);
}

/** Checks what a reader of a run's log or record got as its result. */
export function checkResult(world, run, state) {
  const { label } = run.call;
  if (!run.outcome) return world.fail(`A reader of ${label} ended before the run.`);
  const expected = run.outcome === "rolledBack" ? "" : linesOf(run.state);
  if (linesOf(state) !== expected) world.fail(`A reader of ${label} got ${linesOf(state)}, and not ${expected}.`);
}

/** Checks the events of a run: its last state, its end and its words. */
export function checkEvents(world, run, { values, words, status }) {
  const { label } = run.call;
  if (!run.outcome) return world.fail(`A reader of ${label} ended before the run.`);
  if (status && status !== (STATUS_AT_END[run.outcome] ?? run.outcome))
    world.fail(`A reader of ${label} was told ${status}, but the run is ${run.outcome}.`);
  if (run.outcome === "rolledBack") return;
  if (run.before ? !world.setup.keepLast || values : values) checkResult(world, run, values);
  checkWords(world, run, words);
}

/** The words that a reader was shown are those of the run's own reply. They are kept, unless its process was lost. */
export function checkWords(world, run, words) {
  const { label, name } = run.call;
  if (!name || words.length === 0 || !run.outcome || run.outcome === "rolledBack") return;
  // Each attempt starts the reply again.
  const shown = words.slice(words.findLastIndex((word) => word.startsWith("re "))).join("");
  if (!replyTo(name).startsWith(shown)) world.fail(`A reader of ${label} was shown "${shown}".`);
  const isKept = run.cancel === "stop" || lineOf(run.state.messages.at(-1)).startsWith(`ai: ${shown}`);
  if (!isKept && !mayBeAbandoned(run)) world.fail(`${label} has lost the words "${shown}".`);
}

/** The text of a chunk in the mode `messages`, if it is part of the agent's own reply. */
export function wordsIn([message, { langgraph_checkpoint_ns: ns }]) {
  const text = lineOf(message).replace(/^\w+: /, "");
  return /^(ai|AIMessageChunk)$/.test(message.type) && !ns.startsWith("tools:") && text ? [text] : [];
}
