import { CheckpointError } from "../../base/errors.js";

/** The hub, or the application in front of it, answered with an HTTP error. */
export class RefusedError extends CheckpointError {
  readonly status: number;

  constructor(status: number, message: string) {
    super("refused", message);
    this.status = status;
  }
}
