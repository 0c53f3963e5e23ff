import { open, stat } from "node:fs/promises";
import { CommandError } from "../errors.js";

export type FileKind = "folder" | "empty" | "sqlite" | "export" | "other";

export async function firstBytes(path: string, length: number): Promise<Buffer> {
  const file = await open(path);
  return (await file.read(Buffer.alloc(length), 0, length, 0).finally(() => file.close())).buffer;
}

/** What a path holds, going by its first bytes. `undefined` if nothing is there. */
export async function kindOf(path: string): Promise<FileKind | undefined> {
  try {
    const stats = await stat(path);
    if (stats.isDirectory()) return "folder";
    if (!stats.isFile()) throw new Error("it is not an ordinary file");
    // A new database in WAL mode has nothing in its main file yet.
    if (stats.size === 0) return "empty";
    const start = (await firstBytes(path, 16)).toString("latin1");
    if (start === "SQLite format 3\0") return "sqlite";
    // Without its first byte, so that the importer gets to say that the file was saved as text.
    return start.includes("LGCE") ? "export" : "other";
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new CommandError(`${path} cannot be read: ${(cause as Error).message}.`, { cause });
  }
}
