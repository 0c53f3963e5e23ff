export type { HITLRequest, HITLResponse } from "langchain";
export { atMostOnce } from "./at-most-once.js";
export { humanInTheLoopMiddleware } from "./human-in-the-loop.js";
export type { DecisionType } from "./review.js";
export type { ToolApprovalDecision, ToolApprovalRequest } from "./rules.js";
export { type WithApprovalOptions, withApproval } from "./with-approval.js";
