/** How long a model's endpoint may be silent, unless its settings say otherwise. */
export const TIMEOUT_SECONDS = 60;

/** Why a reply can be incomplete. */
export const CUTS = {
  stopped: "The reply was stopped.",
  broken: "The reply broke off before its end.",
  length: "The reply reached the model's length limit.",
  content_filter: "The endpoint's content filter ended the reply.",
} as const;

export type Cut = keyof typeof CUTS;

/** Why there is no reply, in words for the visitor. Only its cause can make it worth a retry. */
export class ReplyError extends Error {
  override readonly name = "ReplyError";
}
