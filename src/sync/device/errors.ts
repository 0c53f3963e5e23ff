import { CheckpointError, hasCode } from "../../base/errors.js";

/** The hub, or the application in front of it, answered with an HTTP error. */
export class RefusedError extends CheckpointError {
  readonly status: number;

  constructor(status: number, message: string) {
    super("refused", message);
    this.status = status;
  }
}

/** The hub serves another user than this device has named. */
export class WrongUserError extends CheckpointError {
  constructor() {
    super(
      "wrong_hub",
      "This store is not the signed-in user's, so nothing was synced. It syncs once its own user signs in again. " +
        "If it is theirs, and its scope is not the hub's id for them, pass that id to syncClient as user.",
    );
  }
}

/** The refusals that can be the doing of one thread or item. Any other, such as a 401, would meet all of them. */
const OWN_STATUSES = [400, 409, 413, 500];

/** Whether the others may still sync after one thread or item has met this error. */
export function isOwnFailure(error: unknown): error is CheckpointError {
  if (error instanceof RefusedError) return OWN_STATUSES.includes(error.status);
  return error instanceof CheckpointError && !hasCode(error, "offline", "aborted", "wrong_hub");
}

export function isTooLarge(error: unknown): error is RefusedError {
  return error instanceof RefusedError && error.status === 413;
}

export function foreignChange(): CheckpointError {
  const message =
    "It was changed while another user's hub answered, so it stays on this device. " +
    "Call adopt() to send it, or delete it to get the hub's version back.";
  return new CheckpointError("wrong_hub", message);
}
