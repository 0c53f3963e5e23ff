import type { ReactNode } from "react";

const PATHS = {
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  more: "M3 7.7v.6M8 7.7v.6M13 7.7v.6",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4 4h8v8H4z",
  bolt: "M9 1.5L3 9h4.5L7 14.5L13 7H8.5z",
  import: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  settings: "M2 5h12M2 11h12M6 3v4M10 9v4",
  check: "M3 8.5l3.5 3.5L13 4.5",
} as const;

export function Icon({ name }: { name: keyof typeof PATHS }): ReactNode {
  return (
    <svg className={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
