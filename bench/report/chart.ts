// Size and turn time against turns. The colours read on white and on black, since an image cannot see its page.
import { ms, type Series, size } from "./rows.js";

const INK = "#768390";
const STYLES = [
  'stroke="#1f9d63" stroke-width="3.5"',
  'stroke="#e5534b" stroke-width="2"',
  'stroke="#4184e4" stroke-width="2" stroke-dasharray="7 5"',
  'stroke="#c28a00" stroke-width="2" stroke-dasharray="12 3 2 3"',
  `stroke="${INK}" stroke-width="2" stroke-dasharray="2 4"`,
];
const PLOT = { width: 300, height: 220, top: 40 };
const LINE_HEIGHT = 14;

function text(x: number, y: number, content: string, attributes = ""): string {
  return `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}"${attributes && ` ${attributes}`}>${content}</text>`;
}

/** The scale is logarithmic, since the contenders lie orders of magnitude apart. */
function panel(left: number, title: string, series: Series[], field: "bytes" | "ms", format: typeof ms): string[] {
  const lines = series
    .map(({ points }, i) => ({ style: STYLES[i], points: points.filter((point) => point[field] > 0) }))
    .filter(({ points }) => points.length > 0);
  const all = lines.flatMap(({ points }) => points);
  const powers = all.map((point) => Math.log10(point[field]));
  const [low, high] = [Math.floor(Math.min(...powers)), Math.ceil(Math.max(...powers))];
  const turns = Math.max(...all.map(({ turn }) => turn));
  const [right, bottom] = [left + PLOT.width, PLOT.top + PLOT.height];
  const x = (turn: number): number => left + (turn / turns) * PLOT.width;
  const y = (value: number): number => bottom - ((Math.log10(value) - low) / (high - low)) * PLOT.height;

  const parts = [text(left, 22, title, 'font-size="14" font-weight="600"')];
  for (let power = low; power <= high; power++) {
    const level = y(10 ** power);
    parts.push(`<path d="M${left} ${level.toFixed(1)}H${right}" stroke="${INK}" stroke-opacity=".3"/>`);
    parts.push(text(left - 8, level + 4, format(10 ** power), 'text-anchor="end"'));
  }
  for (let turn = 0; turn <= turns; turn += turns / 4) {
    parts.push(text(x(turn), bottom + 18, String(turn), 'text-anchor="middle"'));
  }
  parts.push(text(x(turns / 2), bottom + 36, "turns", 'text-anchor="middle"'));

  // Each line ends in its last value. A label moves down where it would cover the one above.
  const last = ({ points }: (typeof lines)[number]): number => points[points.length - 1][field];
  let above = -Infinity;
  for (const line of lines.toSorted((a, b) => last(b) - last(a))) {
    const path = line.points.map((point) => `${x(point.turn).toFixed(1)},${y(point[field]).toFixed(1)}`);
    above = Math.max(y(last(line)) + 4, above + LINE_HEIGHT);
    parts.push(`<polyline points="${path.join(" ")}" fill="none" stroke-linejoin="round" ${line.style}/>`);
    parts.push(text(right + 8, above, format(last(line)), `fill=${/"#\w+"/.exec(line.style)?.[0]} font-weight="600"`));
  }
  return parts;
}

function legend(series: Series[]): string[] {
  let left = 24;
  return series.flatMap(({ label }, i) => {
    const parts = [`<path d="M${left} 320h28" ${STYLES[i]}/>`, text(left + 34, 324, label)];
    left += 52 + label.length * 6.6;
    left = Math.round(left);
    return parts;
  });
}

/** The first series is drawn boldest. */
export function chart(series: Series[]): string {
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 340" width="880" height="340" role="img" fill="${INK}" font-family="Helvetica, Arial, sans-serif" font-size="12">`,
    "<title>Bytes stored and the time of one turn as a chat grows, for each saver in Node</title>",
    ...panel(70, "Stored, with all history (log scale)", series, "bytes", size),
    ...panel(510, "Time of one turn (log scale)", series, "ms", ms),
    ...legend(series),
    "</svg>\n",
  ].join("\n");
}
