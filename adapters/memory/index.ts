export { MemoryBackend } from "../../src/backend/memory.js";
export { InMemorySaver } from "./saver.js";
