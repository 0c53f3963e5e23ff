import { it } from "vitest";
import { ADDRESS } from "./harness.js";
import { raceProcesses } from "./race.js";

const LEVELS = ["read\\ committed", "repeatable\\ read", "serializable"];

it(
  "loses nothing when eight processes, at all isolation levels, create the table and share threads",
  { timeout: 300_000 },
  () => raceProcesses("direct", (i) => ({ ...ADDRESS, options: `-c default_transaction_isolation=${LEVELS[i % 3]}` })),
);
