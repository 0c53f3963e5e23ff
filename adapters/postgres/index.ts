export type { PostgresClientLike } from "./connection.js";
export { PostgresSaver, type PostgresSaverOptions } from "./saver.js";
