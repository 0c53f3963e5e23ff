// Shared suites on a scoped saver. Its backend refuses any key outside the scope, and stores the rest without the scope,
// which is how those suites expect to find rows.
import { EdgeSaver } from "langgraph-checkpoint-edge";
import { MemoryBackend } from "langgraph-checkpoint-edge/memory";
import { describe } from "vitest";
import * as suites from "../suites/index.js";
import { wrapBackend } from "../support/backends.js";
import { defineHarness } from "../support/harness.js";

const NAME = "\uffffada ";

function plain(key: string): string {
  if (!/^[A-Z] ada[ !]/.test(key)) throw new Error(`${key} is outside the scope.`);
  return key[0].toLowerCase() + key.slice(5);
}

function plainName(name: string): string {
  if (!name.startsWith(NAME)) throw new Error(`${name} is outside the scope.`);
  return name.slice(NAME.length);
}

const plainRow = (row) => ({ ...row, key: plain(row.key) });
const plainRange = (range) => ({ ...range, start: plain(range.start), end: plain(range.end) });
const scopedRow = ({ key, value }) => ({ key: `${key[0].toUpperCase()} ada${key.slice(1)}`, value });

const harness = defineHarness("scoped", () => {
  const backend = new MemoryBackend();
  const strict = wrapBackend(backend, {
    async read({ keys, scans }) {
      const found = await backend.read({ keys: keys.map(plain), scans: scans.map(plainRange) });
      return { ...found, scans: found.scans.map((rows) => rows.map(scopedRow)) };
    },
    commit: ({ expect, deleteRanges, deletes, puts }) =>
      backend.commit({
        expect: expect.map(plainRow),
        deleteRanges: deleteRanges.map(plainRange),
        deletes: deletes.map(plain),
        puts: puts.map(plainRow),
      }),
    locks: {
      acquire: (name, options) => backend.locks.acquire(plainName(name), options),
      isHeld: (name) => backend.locks.isHeld(plainName(name)),
    },
    notices: {
      send: (name) => backend.notices.send(plainName(name)),
      listen: (listener) => backend.notices.listen((name) => listener(NAME + name)),
    },
  });
  return {
    saver: (options) => new EdgeSaver(strict, { ...options, scope: "ada" }),
    backend: () => wrapBackend(backend),
    dispose: async () => {},
  };
});

const NAMES = "official threads prune copy export migrate store upkeep integrity sharedStore runStates runWatching";
const SUITES = new Map(Object.entries(suites));
for (const name of NAMES.split(" ")) describe(`scoped ${name}Suite`, () => SUITES.get(`${name}Suite`)(harness));
