import { crc32OfText } from "../base/bytes.js";
import { quote } from "../base/errors.js";
import type { RunInfo, RunKey } from "../engine/index.js";
import type { ServerContext, StoredThread } from "./context.js";
import { badRequest } from "./http/errors.js";
import { isRecord } from "./http/plain-data.js";
import type { RunSpec } from "./runs.js";

// A client whose response is lost sends its request again. It gets the run that the first one started.

const MAX_KEY_LENGTH = 255;
const BY_HEADER = "key ";

export function idempotencyKeyOf({ headers }: Request): string | undefined {
  const key = headers.get("Idempotency-Key") || undefined;
  if (key && key.length > MAX_KEY_LENGTH) throw badRequest(`Idempotency-Key is over ${MAX_KEY_LENGTH} characters.`);
  return key;
}

/** The messages in an input or a state, under any field, that have ids. */
function messageIdsIn(values: unknown): string[] {
  const items = Object.values(isRecord(values) ? values : {}).flat();
  return items.flatMap((item) => (isRecord(item) && "content" in item && typeof item.id === "string" ? item.id : []));
}

/** A request is known by its header, or else by the id of its last message. */
export function keyOf(spec: RunSpec, user: unknown, thread: StoredThread | undefined): RunKey | undefined {
  const { idempotencyKey, assistantId, input, command, checkpoint, config } = spec;
  const messageId = command ? undefined : messageIdsIn(input).at(-1);
  if (idempotencyKey === undefined && (!messageId || messageId.length > MAX_KEY_LENGTH)) return undefined;
  return {
    id: idempotencyKey === undefined ? `message ${messageId}` : BY_HEADER + idempotencyKey,
    digest: crc32OfText(JSON.stringify([user, assistantId, input, command, checkpoint, config])),
    forks: checkpoint !== undefined && checkpoint.checkpoint_id !== thread?.head.history.latest,
  };
}

/** A person also sends a message again on purpose: to retry a run that failed or was stopped, or to regenerate a reply. */
async function isStillAnswer({ engine }: ServerContext, run: RunInfo, { input }: RunSpec): Promise<boolean> {
  if (run.cancel || run.outcome === "failed") return false;
  if (run.phase !== "ended") return true;
  if (run.key?.forks) return false;
  const { values } = await (await engine.view(run.threadId)).snapshot(false);
  return messageIdsIn(values).includes(messageIdsIn(input).at(-1) as string);
}

/** The run that an earlier copy of this request has started, if any. */
export async function earlierRun(
  server: ServerContext,
  { threadId, head }: StoredThread,
  key: RunKey,
  spec: RunSpec,
): Promise<RunInfo | undefined> {
  const [run] = await server.engine.runsWithKey(threadId, head, key.id);
  const isSame = run?.key?.digest === key.digest;
  if (!key.id.startsWith(BY_HEADER)) return run && isSame && (await isStillAnswer(server, run, spec)) ? run : undefined;
  if (!run || isSame) return run;
  throw badRequest(`The Idempotency-Key ${quote(spec.idempotencyKey ?? "")} was used for another request.`);
}
