// The door through which `src/sync` moves threads between stores. Nothing else imports this folder.

export { standingClaim } from "../checkpoints/plain-claim.js";
export { decodeHead } from "../schema/head.js";
export { expiryKey, linkKey } from "../schema/journal.js";
export { HEADS } from "../schema/keys.js";
export type { Session } from "../session/session.js";
export { applyDelta } from "./apply.js";
export { type Batch, batchToWire, parseBatch, parseWant, type Want, wantToWire } from "./batch.js";
export { type Claimant, markSent, setClaim } from "./claims.js";
export { type Arrival, applyFields, buryVersion, fitsIn, type Receipt, removeThread } from "./commit.js";
export { digestOf, type Fields, fieldsToWire, mergeFields, NO_FIELDS, parseFields } from "./fields.js";
export { isForeign, markForeign } from "./foreign.js";
export { GRAFTED } from "./graft.js";
export { parseVersion, sameVersion, type Version, versionToWire } from "./journal.js";
export type { Parting } from "./publish.js";
export { batchBytesOf, readBatch } from "./send.js";
export { type Acquaintance, acquaintanceOf, type Live, readSide, type Side, tagOf } from "./side.js";
export { stagePart } from "./stage.js";
export { findResume } from "./upload.js";
export { packJournals, pruneIfDue } from "./upkeep.js";
