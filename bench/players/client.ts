export { connect } from "langgraph-checkpoint-edge/client";
