// The rows of the table, and how figures are written in them.

export interface Row {
  readonly measure: string;
  /** What was measured. */
  readonly figures: string;
  /** The ratio or count that the target is about. */
  readonly result: string;
  readonly target?: string;
  readonly met?: boolean;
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

export type Target = { readonly atMost: number } | { readonly atLeast: number } | { readonly under: number };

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

/** A target is judged on the value before it is rounded. */
export function row(measure: string, figures: string, value: number, unit: string, target?: Target): Row {
  const shown = { measure, figures, result: number(value) + unit };
  if (!target) return shown;
  if ("atMost" in target) return { ...shown, target: `≤ ${target.atMost}${unit}`, met: value <= target.atMost };
  if ("under" in target) return { ...shown, target: `< ${target.under}${unit}`, met: value < target.under };
  return { ...shown, target: `≥ ${target.atLeast}${unit}`, met: value >= target.atLeast };
}

export function timeRatio(measure: string, over: number, under: number, target?: Target): Row {
  return row(measure, `${ms(over)} / ${ms(under)}`, over / under, "×", target);
}

export function sizeRatio(measure: string, over: number, under: number, target?: Target): Row {
  return row(measure, `${size(over)} / ${size(under)}`, over / under, "×", target);
}

/** Markdown, padded so that it also reads in a terminal. */
export function table(sections: readonly { title: string; rows: readonly Row[] }[]): string {
  const verdict = ({ met }: Row): string => (met === undefined ? "" : met ? "met" : "**missed**");
  const lines = [
    ["measure", "figures", "result", "target", "verdict"],
    ...sections.flatMap(({ title, rows }) => [
      [`**${title}**`, "", "", "", ""],
      ...rows.map((one) => [one.measure, one.figures, one.result, one.target ?? "", verdict(one)]),
    ]),
  ];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((line) => line[column].length)));
  const print = (cells: string[]): string => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`;
  return [lines[0], widths.map((width) => "-".repeat(width)), ...lines.slice(1)].map(print).join("\n");
}
