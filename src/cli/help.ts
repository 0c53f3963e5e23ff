import type { Command } from "./command.js";
import { COMMON_OPTIONS, KEY_VARIABLE, type OptionName, OPTIONS } from "./options.js";
import { table } from "./terminal.js";

export const PROGRAM: string = "langgraph-checkpoint-edge";

const ENVIRONMENT = ["", "Environment:", `  ${KEY_VARIABLE}  The key of an encrypted store, in hex or base64`];
const FILE = [
  "",
  "FILE is a SQLite store, an export file, or a project's folder, which stands for the",
  "D1 databases and Durable Objects in Wrangler's local state.",
];

function optionLines(names: readonly OptionName[]): string[] {
  const rows = names.map((name) => {
    const { short, value, help }: { short?: string; value?: string; help: string } = OPTIONS[name];
    return [`${short ? `-${short}, ` : ""}--${name} ${value ?? ""}`, help];
  });
  return ["", "Options:", ...table(rows, "  ")];
}

export function usageOf(name: string, { operands }: Command): string {
  return [name, ...operands].join(" ");
}

export function programHelp(commands: ReadonlyMap<string, Command>): string[] {
  const rows = [...commands].map(([name, command]) => [usageOf(name, command), command.summary]);
  return [
    `Usage: ${PROGRAM} COMMAND [OPTIONS]`,
    `       ${PROGRAM} --version`,
    "",
    "Commands:",
    ...table(rows, "  "),
    ...FILE,
    ...optionLines(COMMON_OPTIONS),
    ...ENVIRONMENT,
    "",
    "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 damage found, 130 interrupted.",
    `For a command's own options, run: ${PROGRAM} COMMAND --help`,
  ];
}

export function commandHelp(name: string, command: Command): string[] {
  return [
    `Usage: ${PROGRAM} ${usageOf(name, command)} [OPTIONS]`,
    "",
    ...command.details.split("\n"),
    ...(command.operands.includes("FILE") ? FILE : []),
    ...optionLines([...command.options, ...COMMON_OPTIONS]),
    ...ENVIRONMENT,
  ];
}
