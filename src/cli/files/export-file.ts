import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { getSystemErrorMap } from "node:util";
import { CommandError } from "../errors.js";

/** The file appears whole or not at all. Only its owner may read it, since an export is not encrypted. */
export async function writeExport(path: string, file: ReadableStream<Uint8Array>): Promise<void> {
  const part = `${path}.${process.pid}.part`;
  try {
    await pipeline(file, createWriteStream(part, { flags: "wx", mode: 0o600, flush: true }));
    await rename(part, path);
  } catch (cause) {
    const { errno } = cause as NodeJS.ErrnoException;
    const reason = errno === undefined ? undefined : getSystemErrorMap().get(errno)?.[1];
    throw reason ? new CommandError(`${path} cannot be written: ${reason}.`, { cause }) : cause;
  } finally {
    await rm(part, { force: true });
  }
}
