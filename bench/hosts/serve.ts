import { answer, type Call, type Methods } from "./remote.js";

/** Makes a Node process answer the calls of the one that forked it. */
export function serve(methods: Methods): void {
  process.on("message", (call: Call) => void answer(methods, call).then((reply) => process.send?.(reply)));
  process.on("disconnect", () => process.exit());
}
