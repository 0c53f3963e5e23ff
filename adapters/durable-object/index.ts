export type { DurableObjectStorageLike } from "./backend.js";
export { DurableObjectSaver, type DurableObjectSaverOptions } from "./saver.js";
export { type RecoveryAlarm, type RecoveryAlarmOptions, recoveryAlarm } from "./recovery.js";
