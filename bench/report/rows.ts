// The rows of the table, and how figures are written in them.

export interface Row {
  readonly measure: string;
  /** What was measured. */
  readonly figures: string;
  /** The ratio or count that the figures come to. */
  readonly result: string;
}

/** One line of the chart. */
export interface Series {
  readonly label: string;
  readonly points: { turn: number; bytes: number; ms: number }[];
}

export interface Findings {
  readonly rows: Row[];
  readonly series?: Series[];
}

export function number(value: number): string {
  if (!Number.isFinite(value)) throw new Error(`A measurement came out as ${value}.`);
  return value.toLocaleString(
    "en-US",
    Math.abs(value) < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

export const ms = (value: number): string => `${number(value)} ms`;
export const size = (bytes: number): string =>
  bytes < 1e6 ? `${number(bytes / 1e3)} kB` : `${number(bytes / 1e6)} MB`;

export function row(measure: string, figures: string, value: number, unit: string): Row {
  return { measure, figures, result: number(value) + unit };
}

export function timeRatio(measure: string, over: number, under: number): Row {
  return row(measure, `${ms(over)} / ${ms(under)}`, over / under, "×");
}

export function sizeRatio(measure: string, over: number, under: number): Row {
  return row(measure, `${size(over)} / ${size(under)}`, over / under, "×");
}

/** Markdown, padded so that it also reads in a terminal. */
export function table(sections: readonly { title: string; rows: readonly Row[] }[]): string {
  const lines = [
    ["measure", "figures", "result"],
    ...sections.flatMap(({ title, rows }) => [
      [`**${title}**`, "", ""],
      ...rows.map((one) => [one.measure, one.figures, one.result]),
    ]),
  ];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  const print = (cells: string[]): string => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`;
  return [lines[0], widths.map((width) => "-".repeat(width)), ...lines.slice(1)].map(print).join("\n");
}
