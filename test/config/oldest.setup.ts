// Before 1.5.0, LangGraph leaves a failed write's rejection unhandled until the run ends, whatever the saver. A saver
// cannot reach that promise, so plain calls get LangGraph's later fix here. Durable runs must do without it.
import { FENCE_KEY } from "../../src/langgraph/writer.js";
import { PregelLoop } from "../oldest/node_modules/@langchain/langgraph/dist/pregel/loop.js";

const track = PregelLoop.prototype._trackCheckpointerPromise;

PregelLoop.prototype._trackCheckpointerPromise = function (promise) {
  track.call(this, promise);
  if (!this.config.configurable?.[FENCE_KEY]) [...this.checkpointerPromises].at(-1).catch(() => {});
};
