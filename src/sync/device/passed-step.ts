import type { SaverCore } from "../../langgraph/core.js";

/** What a device knows of how far the hub has had a thread, in commit numbers. */
export interface Reach {
  /** The last commit at which the two were level. */
  readonly level: number;
  /** The last commit that may have left the device. It is above `level` if the reply to a push was lost. */
  readonly sent: number;
  /** How far the hub's thread had come when it expired, if it has. */
  readonly expiredAt: number | undefined;
  /** Whether the hub's thread has gone another way, so that this one becomes a conflict copy. */
  readonly parts: boolean;
}

/**
 * The thread's step, if another store may have continued it where no claim will show that: in a thread that has expired
 * on the hub since, or in the other version of a conflict. Nobody may then continue it.
 */
export async function passedStepOf(
  core: SaverCore,
  threadId: string,
  { level, sent, expiredAt = 0, parts }: Reach,
): Promise<string | undefined> {
  const wentFurther = expiredAt > level && expiredAt !== sent;
  const stored = (wentFurther || parts) && (await core.threads.getCheckpoint(threadId, "", undefined));
  if (!stored) return undefined;
  const { step, commit } = await core.stepAfter(threadId, stored);
  // An `updateState` carries a step over into a version of its own.
  const isCarried = parts && step !== stored.id && commit <= level;
  return isCarried || (wentFurther && commit <= Math.min(sent, expiredAt)) ? step : undefined;
}
