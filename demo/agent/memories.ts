/** The namespace names no thread, so all threads share it. It names no visitor either: each has their own store. */
export const MEMORIES = ["memories"];
