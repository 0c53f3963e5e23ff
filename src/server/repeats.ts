import { UUID, uuidv7 } from "uuidv7";
import { crc32OfText } from "../base/bytes.js";
import { quote } from "../base/errors.js";
import type { RunInfo, RunKey } from "../engine/index.js";
import type { ServerContext, StoredThread } from "./context.js";
import { badRequest } from "./http/errors.js";
import { asMessage, itemsByField } from "./input-messages.js";
import type { RunSpec } from "./runs.js";
import { delayedRuns } from "./schedules/delayed.js";

// A client whose response is lost sends its request again. It gets the run that the first one started.

const MAX_KEY_LENGTH = 255;
const BY_HEADER = "key ";

export function idempotencyKeyOf({ headers }: Request): string | undefined {
  const key = headers.get("Idempotency-Key") || undefined;
  if (key && key.length > MAX_KEY_LENGTH) throw badRequest(`Idempotency-Key is over ${MAX_KEY_LENGTH} characters.`);
  return key;
}

/** A system message may have the same id in every request. */
function lastMessageId(input: unknown): string | undefined {
  const last = itemsByField(input).map((items) => asMessage(items.at(-1)));
  return last.findLast((message) => message && message.type !== "system")?.id;
}

/** A request is known by its header, or else by the id of its last message. */
export function keyOf(spec: RunSpec, user: unknown, thread: StoredThread | undefined): RunKey | undefined {
  const { idempotencyKey, assistantId, input, command, checkpoint, config, breakpoints, metadata, strategy } = spec;
  const messageId = command ? undefined : lastMessageId(input);
  if (idempotencyKey === undefined && (!messageId || messageId.length > MAX_KEY_LENGTH)) return undefined;
  const work = [
    user,
    assistantId,
    input,
    command,
    checkpoint,
    config,
    breakpoints,
    ...(spec.delay ? [spec.delay.ms] : []),
  ];
  return {
    id: idempotencyKey === undefined ? `message ${messageId}` : BY_HEADER + idempotencyKey,
    digest: crc32OfText(JSON.stringify(idempotencyKey === undefined ? work : [work, metadata, strategy])),
    forks: checkpoint !== undefined && checkpoint.checkpoint_id !== thread?.head.history.latest,
  };
}

/** The thread of a run whose request names none. Copies of a request with an Idempotency-Key get the same one. */
export async function newThreadId({ idempotencyKey }: RunSpec, user: unknown, index: number): Promise<string> {
  if (idempotencyKey === undefined) return uuidv7();
  return uuidOf([user, idempotencyKey, index]);
}

/** The same UUID for the same parts, in any process. */
export async function uuidOf(parts: readonly unknown[]): Promise<string> {
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(parts)));
  // A UUID of version 8, whose other bits are the application's to choose.
  const bytes = new Uint8Array(hash, 0, 16).map((byte, i) =>
    i === 6 ? 0x80 | (byte & 0xf) : i === 8 ? 0x80 | (byte & 0x3f) : byte,
  );
  return UUID.ofInner(bytes).toString();
}

/** A person also sends a message again on purpose: to retry a run that failed or was stopped, or to regenerate a reply. */
async function isStillAnswer({ engine }: ServerContext, run: RunInfo, { input }: RunSpec): Promise<boolean> {
  if (run.cancel || run.outcome === "failed") return false;
  if (run.phase !== "ended") return true;
  if (run.key?.forks) return false;
  const { values } = await (await engine.view(run.threadId)).snapshot(false);
  const id = lastMessageId(input);
  return itemsByField(values).some((items) => items.some((item) => Object(item).id === id));
}

/** The run that an earlier copy of this request has started, if any. */
export async function earlierRun(
  server: ServerContext,
  { threadId, head }: StoredThread,
  key: RunKey,
  spec: RunSpec,
): Promise<RunInfo | undefined> {
  const delayed = spec.delay ? delayedRuns(await server.engine.schedules.timed(threadId)) : [];
  const run =
    delayed.findLast((each) => each.key?.id === key.id) ?? (await server.engine.runsWithKey(threadId, head, key.id))[0];
  const isSame = run?.key?.digest === key.digest;
  if (!key.id.startsWith(BY_HEADER)) return run && isSame && (await isStillAnswer(server, run, spec)) ? run : undefined;
  if (!run || isSame) return run;
  throw badRequest(`The Idempotency-Key ${quote(spec.idempotencyKey ?? "")} was used for another request.`);
}
