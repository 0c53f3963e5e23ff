// What the benchmark uses of its peers, so that types and lint hold where they are not installed.

declare module "better-sqlite3" {
  export default class Database {
    constructor(path: string);
    readonly name: string;
    prepare(query: string): { get(): unknown; all(): unknown[]; run(): unknown };
    exec(query: string): unknown;
    pragma(pragma: string): unknown;
  }
}

declare module "@langchain/langgraph-checkpoint-sqlite" {
  type Saver = import("@langchain/langgraph-checkpoint").BaseCheckpointSaver;
  type Database = import("better-sqlite3").default;
  export const SqliteSaver: { fromConnString(path: string): Saver & { db: Database } };
}

declare module "langgraph-checkpoint-cloudflare-d1" {
  type Saver = import("@langchain/langgraph-checkpoint").BaseCheckpointSaver;
  export const CloudflareD1Saver: new (database: unknown) => Saver;
}
