import { type KeyboardEvent, type ReactNode, useState } from "react";
import type { TimelineEntry } from "../../chat/api.js";
import { type Row, toRows } from "../lanes.js";

const HEIGHT = 32;
const MIDDLE = HEIGHT / 2;
const LANE = 14;
/** With many branches, the lanes move closer together. */
const MAX_WIDTH = 98;
const COLOURS = 4;

function Branches({ row, lanes }: { row: Row; lanes: number }): ReactNode {
  const { entry, lane, children, passing } = row;
  const gap = Math.min(LANE, MAX_WIDTH / lanes);
  const x = (of: number): number => LANE / 2 + of * gap;
  const colour = (of: number): string => `lane-${of % COLOURS}`;
  return (
    <svg width={x(lanes - 1) + LANE / 2} height={HEIGHT} aria-hidden="true">
      {passing.map((other) => (
        <path key={other} className={colour(other)} d={`M${x(other)} 0V${HEIGHT}`} />
      ))}
      {children.map((child) => (
        <path key={child} className={colour(child)} d={`M${x(child)} 0Q${x(child)} ${MIDDLE} ${x(lane)} ${MIDDLE}`} />
      ))}
      {entry.parentId !== null && <path className={colour(lane)} d={`M${x(lane)} ${MIDDLE}V${HEIGHT}`} />}
      <circle className={`${colour(lane)} ${entry.kind}`} cx={x(lane)} cy={MIDDLE} r={3.5} />
    </svg>
  );
}

interface Props {
  entries: readonly TimelineEntry[];
  pickedId: string | undefined;
  onPick: (id: string) => void;
}

function moveFocus(event: KeyboardEvent<HTMLOListElement>): void {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const at = buttons.indexOf(event.target as HTMLButtonElement);
  const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: buttons.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  buttons[next]?.focus();
}

/** The whole tree is one tab stop. Arrow keys, Home and End move within it. */
export function Tree({ entries, pickedId, onPick }: Props): ReactNode {
  const [focusedId, setFocusedId] = useState<string>();
  const tabStop = entries.find(({ id }) => id === focusedId) ?? entries[0];
  const rows = toRows(entries);
  const lanes = 1 + Math.max(0, ...rows.map(({ lane }) => lane));
  return (
    <ol className="tree" aria-label="Checkpoints. Use the arrow keys." onKeyDown={moveFocus}>
      {rows.map((row) => {
        const { id, kind, summary, step } = row.entry;
        return (
          <li key={id}>
            <button
              type="button"
              aria-pressed={id === pickedId}
              tabIndex={id === tabStop?.id ? 0 : -1}
              onFocus={() => setFocusedId(id)}
              onClick={() => onPick(id)}
            >
              <Branches row={row} lanes={lanes} />
              <small className="kind muted">{kind}</small> <span className="grow clipped">{summary}</span>{" "}
              {row.children.length > 1 && <small className="badge">{row.children.length} branches</small>}{" "}
              <small className="muted">{step}</small>
            </button>
          </li>
        );
      })}
    </ol>
  );
}
