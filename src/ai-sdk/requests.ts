// What a request of the AI SDK means for the thread. It starts a run only for what the thread has not had yet.
import { CheckpointError, invalidArgument } from "../base/errors.js";
import { isRefusal, type Run, type ThreadApi } from "./api.js";
import { humanMessageOf, userMessageOf } from "./content.js";
import { checkpointBefore } from "./fork.js";
import { answersTo, isAnswered } from "./interrupts.js";
import { idAt, lastHumanIndex } from "./messages.js";
import { type Fields, isSame, type UIMessage } from "./shapes.js";

export interface Submission {
  readonly api: ThreadApi;
  /** The assistant and the context of a run. */
  readonly fields: Fields;
  /** The chat's last message. */
  readonly message: UIMessage;
  /** Whether the message may be stored already, as in an edit or a regeneration. */
  readonly isAgain: boolean;
  /** Whether the request before it ended in an error. Its turn is then not to begin again. */
  readonly isRetry: boolean;
  /** Whether the chat can be shown the thread as it is, if there is nothing to do. */
  readonly isAttached: boolean;
}

async function sendMessage(submission: Submission): Promise<Run | undefined> {
  const { api, fields, message, isAgain, isRetry } = submission;
  const human = humanMessageOf(message);
  const { messages = [], error } = isAgain ? await api.thread() : {};
  const index = messages.findIndex((_, i) => idAt(messages, i) === message.id);
  const stored = messages[index];
  if (!stored) return api.start({ ...fields, input: { messages: [human] } });
  const isUnchanged = isSame(userMessageOf(stored, ""), userMessageOf(human, ""));
  // Applications call `regenerate` to retry after an error, and a fork would run the turn's tools again.
  if (isUnchanged && index === lastHumanIndex(messages)) {
    if (error !== undefined) return api.start({ ...fields, multitask_strategy: "reject" });
    if (isRetry) return api.running();
  }
  return api.start({
    ...fields,
    input: { messages: [isUnchanged ? stored : human] },
    checkpoint_id: await checkpointBefore(api, message.id),
    multitask_strategy: "interrupt",
  });
}

async function sendAnswers({ api, fields, message, isAttached }: Submission): Promise<Run | undefined> {
  const { interrupts, isBusy, error } = await api.thread();
  const answered = message.parts.filter(isAnswered);
  const resume = answersTo(interrupts, answered);
  if (Object.keys(resume).length > 0) return api.start({ ...fields, command: { resume } });
  if (isBusy) return api.running();
  if (answered.length === 0 && error !== undefined) return api.start({ ...fields, multitask_strategy: "reject" });
  // Only an error or another last message keeps `sendAutomaticallyWhen` from asking again for ever.
  if (answered.length === 0) throw invalidArgument("There is nothing to send: no new message, and no answer.");
  if (isAttached) return undefined;
  throw new CheckpointError("unknown_interrupt", "This has been answered already.");
}

/** Resolves to the run that the chat should follow, if there is one. */
export async function submit(submission: Submission): Promise<Run | undefined> {
  try {
    return await (submission.message.role === "user" ? sendMessage : sendAnswers)(submission);
  } catch (error) {
    // Another tab has answered or retried in the same moment.
    if (submission.isAttached && isRefusal(error, "unknown_interrupt", "thread_busy")) return submission.api.running();
    throw error;
  }
}
