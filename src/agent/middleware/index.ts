export type { HITLRequest, HITLResponse, ToolApprovalDecision, ToolApprovalRequest } from "langchain";
export { type ApprovalDecision, type ApprovalOptions, type ApprovalRequest, approvalMiddleware } from "./approval.js";
export { humanInTheLoopMiddleware } from "./human-in-the-loop.js";
export { type WithApprovalOptions, withApproval } from "./with-approval.js";
