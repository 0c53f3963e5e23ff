/** What the fixture's agent visits in one undisturbed turn. */
export const NODES = ["plan", "pay", "reply"];

/** The transcript of undisturbed turns. */
export function turns(...questions: string[]): string[] {
  return questions.flatMap((question) => [`human: ${question}`, "ai: ", "tool: paid 5", "ai: paid 5"]);
}

/** The visits of a turn that died in one node: that node twice, and every other once. */
export function visitsAfterCrashIn(fatal: string): string[] {
  return NODES.flatMap((node) => (node === fatal ? [node, node] : [node]));
}
