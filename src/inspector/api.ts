// What the inspector's view asks of a store. All of it is JSON of a bounded size, so it can cross a network.

export interface Reader {
  threads(query: { search: string; after?: ThreadCursor | undefined }): Promise<Page<ThreadRow, ThreadCursor>>;
  /** One small read, whose `revision` tells whether anything else about the thread must be read again. */
  thread(query: InThread): Promise<ThreadRow | null>;
  tree(query: InThread & { ns: string } & TreeCursor): Promise<Tree>;
  /** The empty id has the crons that make a new thread for each run. */
  activity(query: InThread): Promise<Activity>;
  space(query: InThread): Promise<SpaceChart>;
  items(query: { search: string; after?: string | undefined }): Promise<Page<ItemRow, string>>;
  /** A page of the part at `path` in a subject, or `null` if that is gone. The subject's own entries are its sections. */
  value(query: { subject: Subject; path: readonly number[]; from?: number | undefined }): Promise<ValuePage | null>;
  export(query: InThread): Promise<Response>;
}

export const JSON_READS = ["threads", "thread", "tree", "activity", "space", "items", "value"] as const;

/** The rows or entries on one page. */
export const PAGE: number = 50;
/** The characters on one page of a text. */
export const TEXT_PAGE: number = 20_000;

interface InThread {
  readonly threadId: string;
}

/** A search may give a short page that still has a `next`. */
export interface Page<Row, Cursor> {
  readonly rows: readonly Row[];
  readonly next?: Cursor | undefined;
}

/** Without `usedAt`, the threads are listed by id, as they are when damage hides their order of use. */
export interface ThreadCursor {
  readonly threadId: string;
  readonly usedAt?: number | undefined;
}

export interface ThreadRow {
  readonly threadId: string;
  readonly revision: string;
  readonly title?: string | undefined;
  /** If sync made it to keep one side of a conflict, the thread with the other. */
  readonly conflictOf?: string | undefined;
  readonly createdAt?: number;
  readonly updatedAt?: number;
  readonly checkpoints?: number;
  /** The state of a run that has the thread, or has left it unfinished. */
  readonly run?: string | undefined;
  /** Why it cannot be read. */
  readonly damage?: string;
}

/** Neither gives the newest page, and `after: ""` the oldest. */
export interface TreeCursor {
  readonly before?: string | undefined;
  readonly after?: string | undefined;
}

export interface Tree {
  /** Newest first. */
  readonly rows: readonly CheckpointRow[];
  readonly newer?: TreeCursor | undefined;
  readonly older?: TreeCursor | undefined;
  /** Namespaces whose checkpoints name no enclosing one. */
  readonly detached: readonly Subgraph[];
}

export interface Subgraph {
  readonly ns: string;
  readonly checkpoints: number;
}

export interface CheckpointRow {
  readonly id: string;
  readonly parent?: string | undefined;
  readonly step?: number | undefined;
  /** The nodes that made it, or else its source, such as "input". */
  readonly label: string;
  readonly summary: string;
  readonly flag?: "interrupt" | "error" | "damaged" | undefined;
  /** Those that ran in the step after it. */
  readonly subgraphs: readonly Subgraph[];
}

export interface Activity {
  /** The interrupts, waits and errors at the latest checkpoint, which plain calls leave too, and the unused events. */
  readonly open: readonly OpenTask[];
  /** Newest first. */
  readonly runs: readonly RunRow[];
  readonly schedules: readonly ScheduleRow[];
}

export interface OpenTask {
  readonly kind: "interrupt" | "wait" | "error" | "event";
  readonly id?: string | undefined;
  readonly summary: string;
  readonly due?: number | undefined;
}

export interface RunRow {
  readonly number: number;
  readonly id: string;
  readonly state: string;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly due?: number | undefined;
  readonly error?: string | undefined;
  readonly interrupts?: string | undefined;
}

export interface ScheduleRow {
  readonly id: string;
  readonly summary: string;
  readonly due?: number | undefined;
}

export interface Share {
  readonly name: string;
  readonly bytes: number;
}

export interface SpaceChart {
  readonly bytes: number;
  readonly unsharedBytes: number;
  /** Each largest first. The channels and the overhead add up to `bytes`. */
  readonly channels: readonly Share[];
  readonly overhead: readonly Share[];
  readonly largest: readonly (Share & { readonly channel: string })[];
}

export interface ItemRow {
  readonly path: string;
  readonly namespace: readonly string[];
  readonly key: string;
  readonly summary: string;
  readonly flag?: "expired" | "damaged" | undefined;
}

export type Subject =
  | ({ readonly kind: "thread" } & InThread)
  | ({ readonly kind: "checkpoint"; readonly ns: string; readonly id: string } & InThread)
  | ({ readonly kind: "run"; readonly number: number } & InThread)
  | ({ readonly kind: "schedule"; readonly id: string } & InThread)
  | { readonly kind: "item"; readonly path: string };

export interface Entry {
  readonly key: string;
  /** The name of its class, unless it is plain data. */
  readonly type?: string | undefined;
  readonly preview: string;
  /** Set if it can be opened. The preview of a `"list"` gives only its length. */
  readonly holds?: "list" | "more" | undefined;
  /** Its first page, if that is small. */
  readonly page?: ValuePage | undefined;
}

/** Entries, or characters of a text, from `from` on. */
export interface ValuePage {
  readonly from: number;
  readonly total: number;
  readonly entries?: readonly Entry[];
  readonly text?: string;
}
