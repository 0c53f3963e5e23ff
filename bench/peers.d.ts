// What the benchmark uses of its peers, so that types and lint hold where they are not installed.

declare module "@langchain/langgraph-checkpoint-sqlite" {
  type Saver = import("@langchain/langgraph-checkpoint").BaseCheckpointSaver;
  interface Database {
    prepare(query: string): { get(): unknown };
    pragma(pragma: string): unknown;
    close(): void;
  }
  export const SqliteSaver: { fromConnString(path: string): Saver & { db: Database } };
}

declare module "langgraph-checkpoint-cloudflare-d1" {
  type Saver = import("@langchain/langgraph-checkpoint").BaseCheckpointSaver;
  export const CloudflareD1Saver: new (database: unknown) => Saver;
}
