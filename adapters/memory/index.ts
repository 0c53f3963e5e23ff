export { MemoryBackend } from "./backend.js";
export { InMemorySaver } from "./saver.js";
