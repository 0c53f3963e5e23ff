/** An error in words for the visitor. It is the same in the page, whether the chat runs there or on the server. */
export class Refusal extends Error {
  readonly reason: "invalid" | "missing" | "busy" | "unreachable" | "stopped" | "failed";

  constructor(reason: Refusal["reason"], message: string) {
    super(message);
    this.reason = reason;
  }
}
