/** @jsxImportSource preact */
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { formatTime } from "../format.js";
import type { Query } from "./use-query.js";

// The small pieces that several panes use.

const TONES: Readonly<Record<string, string>> = {
  failed: "bad",
  crashed: "bad",
  error: "bad",
  damaged: "bad",
  interrupt: "warn",
  interrupted: "warn",
  waiting: "warn",
  wait: "warn",
  running: "good",
};

export function Badge({ text }: { text: string | undefined }): JSX.Element | null {
  return text ? <span class={`badge ${TONES[text] ?? ""}`}>{text}</span> : null;
}

export function Time({ at }: { at: number }): JSX.Element {
  return <time dateTime={new Date(at).toJSON()}>{formatTime(at)}</time>;
}

export function Problem({ text }: { text: string | undefined }): JSX.Element | null {
  if (!text) return null;
  return (
    <p class="problem" aria-live="polite">
      {text}
    </p>
  );
}

/** A query's error, or the note that it has yet to answer. */
export function Pending({ query: { data, error } }: { query: Query<unknown> }): JSX.Element {
  return data === undefined && !error ? <p class="hint">Reading…</p> : <Problem text={error} />;
}

interface SwitchProps<Name> {
  label: string;
  names: readonly Name[];
  current: Name;
  onPick: (name: Name) => void;
}

export function Switch<Name extends string>({ label, names, current, onPick }: SwitchProps<Name>): JSX.Element {
  return (
    <div class="switch" role="group" aria-label={label}>
      {names.map((name) => (
        <button key={name} type="button" aria-pressed={name === current} onClick={() => onPick(name)}>
          {name}
        </button>
      ))}
    </div>
  );
}

/** Each move is a button, which is off if it has no action. It stays focusable, so the keyboard keeps its place. */
export function Pager({
  moves,
  children,
}: {
  moves: Record<string, (() => void) | false | undefined>;
  children?: ComponentChildren;
}): JSX.Element | null {
  if (!Object.values(moves).some(Boolean)) return null;
  return (
    <div class="pager">
      {Object.entries(moves).map(([name, move]) => (
        <button key={name} type="button" aria-disabled={!move} onClick={move || undefined}>
          {name}
        </button>
      ))}
      {children}
    </div>
  );
}

export interface Row {
  readonly key: string;
  readonly isPicked?: boolean;
  readonly onPick: () => void;
  readonly content: ComponentChildren;
}

function moveFocus(event: JSX.TargetedKeyboardEvent<HTMLElement>): void {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const at = buttons.indexOf(event.target as HTMLButtonElement);
  const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: buttons.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  buttons[next]?.focus();
}

/** A list to pick from. It is one tab stop, and the arrow keys, Home and End move within it. */
export function Rows({
  label,
  kind,
  rows,
}: {
  label: string;
  kind: "cards" | "tree";
  rows: readonly Row[];
}): JSX.Element {
  const [focused, setFocused] = useState<string>();
  const tabStop = rows.find(({ key }) => key === focused) ?? rows[0];
  return (
    <ul class={`rows ${kind}`} aria-label={label} onKeyDown={moveFocus}>
      {rows.map(({ key, isPicked, onPick, content }) => (
        <li key={key}>
          <button
            type="button"
            aria-pressed={isPicked}
            tabIndex={key === tabStop?.key ? 0 : -1}
            onFocus={() => setFocused(key)}
            onClick={onPick}
          >
            {content}
          </button>
        </li>
      ))}
    </ul>
  );
}
