import type { Backend } from "langgraph-checkpoint-edge";
import type { Commit, Row } from "../../src/backend/backend.js";
import { decompress } from "../../src/storage/compression.js";

/** Every key that a backend can hold. */
export const EVERYTHING = { start: " ", end: "\x7f" };

/** A backend that passes all on to another, but for what `overrides` replaces. Spreading one would lose its methods. */
export function wrapBackend(backend: Backend, overrides: Partial<Backend> = {}): Backend {
  return {
    limits: backend.limits,
    locks: backend.locks,
    notices: backend.notices,
    read: (request) => backend.read(request),
    commit: (commit) => backend.commit(commit),
    classify: backend.classify?.bind(backend),
    close: backend.close?.bind(backend),
    ...overrides,
  };
}

export function commit(backend: Backend, parts: Partial<Commit>): Promise<boolean> {
  return backend.commit({ expect: [], deleteRanges: [], deletes: [], puts: [], ...parts });
}

export async function get(backend: Backend, key: string): Promise<Uint8Array | undefined> {
  return (await backend.read({ keys: [key], scans: [] })).values[0];
}

export async function allRows(backend: Backend): Promise<readonly Row[]> {
  return (await backend.read({ keys: [], scans: [{ ...EVERYTHING, limit: Number.MAX_SAFE_INTEGER }] })).scans[0];
}

/** A row's value as text, to compare or to search for ASCII. A compressed body is inflated, or a search for what must be gone would find nothing. */
export function textOf({ value }: Row): string {
  const decoder = new TextDecoder("latin1");
  const isCompressed = value[4] === 3;
  return decoder.decode(value) + (isCompressed ? decoder.decode(decompress(value.subarray(5))) : "");
}

export async function allKeys(backend: Backend): Promise<string[]> {
  return (await allRows(backend)).map(({ key }) => key);
}

export function row(key: string, ...bytes: number[]): Row {
  return { key, value: Uint8Array.from(bytes) };
}
