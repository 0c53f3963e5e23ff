// What tests compare with. These stay at their newest releases under `npm run test:oldest`.
export { stampRetryable } from "@langchain/core/errors";
export { Command, MemorySaver } from "@langchain/langgraph";
export { createAgent, humanInTheLoopMiddleware } from "langchain";
