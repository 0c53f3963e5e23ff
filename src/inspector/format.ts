export function formatBytes(bytes: number): string {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, rounded)) / 3));
  return `${rounded / 1000 ** power} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function formatCount(count: number): string {
  return count.toLocaleString("en");
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** In the local time zone. Swedish is the locale that writes it as ISO 8601 does. */
export function formatTime(time: number): string {
  return new Date(time).toLocaleString("sv");
}

/** One line of at most about `length` characters. */
export function clip(text: string, length: number): string {
  const line = text.slice(0, length).replace(/\s+/g, " ");
  return text.length > length ? `${line.replace(/[\ud800-\udbff]$/, "")}…` : line;
}

/** A name for a thread's export file, from its title or its id. */
export function exportName(name: string): string {
  return `${
    name
      .slice(0, 60)
      .match(/[\p{L}\p{N}]+/gu)
      ?.join("-") ?? "chat"
  }.thread`;
}
