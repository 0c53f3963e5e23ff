import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { makeAgent } from "./agent.js";

export const { connection } = agentServer({ agent: makeAgent(new IndexedDBSaver()) });
