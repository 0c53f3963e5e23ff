// What tests compare with. These stay at their newest releases under `npm run test:oldest`.
export { Command, MemorySaver } from "@langchain/langgraph";
export { createAgent, humanInTheLoopMiddleware } from "langchain";
