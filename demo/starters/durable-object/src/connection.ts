import { connect } from "langgraph-checkpoint-edge/client";

await fetch("/api/session", { method: "POST" });
export const connection = connect("/api");
