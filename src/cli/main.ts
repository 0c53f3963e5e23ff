#!/usr/bin/env node
import { EXIT } from "./errors.js";
import { run } from "./run.js";

// Node 22 calls its SQLite experimental, which a user of the command can do nothing about.
process.removeAllListeners("warning");
process.on("warning", ({ name, message }) => name === "ExperimentalWarning" || console.warn(message));

// A reader such as `head` may close the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit(EXIT.ok);
});

// A second Ctrl-C ends the process at once, which every command survives as it would a crash.
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => interruption.abort());

process.exitCode = await run(process.argv.slice(2), interruption.signal);
