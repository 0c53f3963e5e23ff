export type { HITLRequest, HITLResponse } from "langchain";
export { humanInTheLoopMiddleware, type ToolApprovalDecision, type ToolApprovalRequest } from "./human-in-the-loop.js";
export type { DecisionType } from "./review.js";
export { type WithApprovalOptions, withApproval } from "./with-approval.js";
