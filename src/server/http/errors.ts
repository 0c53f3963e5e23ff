import { CheckpointError, type CheckpointErrorCode, messageOf } from "../../base/errors.js";

/** A refusal whose message is meant for the client. */
export class HttpError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export function badRequest(message: string): HttpError {
  return new HttpError(422, "invalid_argument", message);
}

/** The status is not 501, because the SDK would retry that. */
export function notSupported(what: string): HttpError {
  return new HttpError(422, "unsupported", `This server does not support ${what}.`);
}

/** Runs a function of the application, which refuses the request by throwing an error with a 4xx `status`. */
export async function askApplication<T>(ask: () => T | Promise<T>): Promise<T> {
  try {
    return await ask();
  } catch (error) {
    const { status } = Object(error) as { status?: unknown };
    if (typeof status !== "number" || !Number.isInteger(status) || status < 400 || status > 499) throw error;
    throw new HttpError(status, "refused", messageOf(error));
  }
}

/** The errors that a request can cause. All others are the server's own. */
const STATUSES: Partial<Record<CheckpointErrorCode, number>> = {
  invalid_argument: 422,
  unsupported_value: 422,
  limit_exceeded: 413,
  thread_not_found: 404,
  thread_exists: 409,
  thread_busy: 409,
  unfinished_run: 409,
  unknown_interrupt: 409,
  conflict: 409,
  aborted: 409,
  lease_lost: 409,
  // A step could not be claimed at the hub. The SDK would retry a 503, and so might answer long after the click.
  offline: 409,
  refused: 409,
  wrong_hub: 409,
};

export function isClientsFault(code: CheckpointErrorCode | undefined): boolean {
  return code !== undefined && code in STATUSES;
}

/** What a client may know of an error. One that is the server's own goes to `onError`, and only its code is shown. */
export function publicError(error: unknown, onError: (error: unknown) => void): HttpError {
  if (error instanceof HttpError) return error;
  const known = error instanceof CheckpointError ? error : undefined;
  const status = known && STATUSES[known.code];
  if (status) return new HttpError(status, known.code, known.message);
  onError(error);
  return new HttpError(500, known?.code ?? "internal", "The server could not complete the request.");
}

export function errorResponse(error: unknown, onError: (error: unknown) => void): Response {
  const { status, code, message } = publicError(error, onError);
  return Response.json({ error: code, message }, { status });
}
