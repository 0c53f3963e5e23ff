import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { CheckpointError, messageOf } from "../base/errors.js";
import type { Call, Command } from "./command.js";
import { exportCommand } from "./commands/export.js";
import { importCommand } from "./commands/import.js";
import { inspectCommand } from "./commands/inspect.js";
import { pruneCommand } from "./commands/prune.js";
import { showCommand } from "./commands/show.js";
import { threadsCommand } from "./commands/threads.js";
import { verifyCommand } from "./commands/verify.js";
import { CommandError, EXIT, usageError } from "./errors.js";
import { commandHelp, PROGRAM, programHelp, usageOf } from "./help.js";
import { COMMON_OPTIONS, type OptionName, OPTIONS, type Options } from "./options.js";
import { Progress } from "./progress.js";
import { Stores } from "./stores.js";
import { writeLines } from "./terminal.js";

const COMMANDS = new Map<string, Command>([
  ["threads", threadsCommand],
  ["show", showCommand],
  ["verify", verifyCommand],
  ["inspect", inspectCommand],
  ["import", importCommand],
  ["export", exportCommand],
  ["prune", pruneCommand],
]);

function parse(args: readonly string[]): { words: string[]; options: Options } {
  const options = Object.entries(OPTIONS).map(([name, option]) => [
    name,
    { type: "value" in option ? "string" : "boolean", ...("short" in option && { short: option.short }) },
  ]);
  try {
    const { positionals, values } = parseArgs({
      args: [...args],
      options: Object.fromEntries(options),
      allowPositionals: true,
    });
    return { words: positionals, options: values };
  } catch (error) {
    // Node's own advice would name only the first letter of such an operand.
    const [problem] = messageOf(error).replaceAll("\n", " ").split(" To specify a positional");
    throw usageError(`${problem?.replace(/\.?$/, ".")} An operand that starts with a dash goes after --.`);
  }
}

function checkUsage(name: string, command: Command, operands: readonly string[], options: Options): void {
  const other = (Object.keys(options) as OptionName[]).find(
    (each) => ![...command.options, ...COMMON_OPTIONS].includes(each),
  );
  if (other) throw usageError(`${name} has no option --${other}.`);
  const required = command.operands.filter((operand) => !operand.startsWith("["));
  if (operands.length >= required.length && operands.length <= command.operands.length && !operands.includes(""))
    return;
  throw usageError(`Usage: ${PROGRAM} ${usageOf(name, command)}`);
}

function versionOfPackage(): string {
  const manifest = readFileSync(new URL("../../../package.json", import.meta.url), "utf8");
  return (JSON.parse(manifest) as { version: string }).version;
}

async function dispatch(args: readonly string[], call: Pick<Call, "progress" | "signal" | "warn">): Promise<void> {
  if (args.length === 1 && args[0] === "--version") return writeLines(process.stdout, [versionOfPackage()]);
  const { words, options } = parse(args);
  const wantsHelp = options.help || words[0] === "help";
  const [name, ...operands] = words.slice(words[0] === "help" ? 1 : 0);
  if (name === undefined) {
    if (!wantsHelp) call.warn("Name a command.", EXIT.usage);
    return writeLines(wantsHelp ? process.stdout : process.stderr, programHelp(COMMANDS));
  }
  const command = COMMANDS.get(name);
  if (!command) throw usageError(`There is no command "${name}". The commands are ${[...COMMANDS.keys()].join(", ")}.`);
  if (wantsHelp) return writeLines(process.stdout, commandHelp(name, command));
  checkUsage(name, command, operands, options);

  const print: Call["print"] = (json, lines) => {
    call.progress.clear();
    writeLines(process.stdout, options.json ? JSON.stringify(json, null, 2).split("\n") : lines());
  };
  const stores = new Stores({ "all-scopes": command.coversAllScopes && !options.scope, ...options }, call);
  try {
    await command.run({ ...call, operands: operands as [string], options, stores, print });
  } finally {
    stores.close();
  }
}

/** Resolves to the exit code. */
export async function run(args: readonly string[], signal: AbortSignal): Promise<number> {
  const progress = new Progress(process.stderr);
  let exitCode: number = EXIT.ok;
  const warn: Call["warn"] = (message, code = EXIT.ok) => {
    progress.clear();
    writeLines(process.stderr, [message]);
    exitCode = Math.max(exitCode, code);
  };
  try {
    await dispatch(args, { progress, signal, warn });
  } catch (error) {
    if (signal.aborted) warn("Interrupted. It is safe to run the command again.", EXIT.interrupted);
    else if (error instanceof CommandError) warn(error.message, error.exitCode);
    // A file system's errors name their cause and their path.
    else if (error instanceof CheckpointError || "syscall" in Object(error)) warn(messageOf(error), EXIT.failed);
    else throw error;
  }
  return exitCode;
}
