const started = performance.now();
let section = "";
let printed = -Infinity;

export function elapsed(): string {
  const seconds = Math.round((performance.now() - started) / 1000);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

export function beginSection(name: string): void {
  section = name;
  printed = -Infinity;
  progress("starting");
}

/** Goes to stderr, so that stdout holds only the table: one line on a terminal, and a line every 5 seconds in a log. */
export function progress(step: string): void {
  const line = `${elapsed()} ${section}: ${step}`;
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${line}`);
  else if (performance.now() - printed > 5000) {
    console.error(line);
    printed = performance.now();
  }
}

export function endProgress(): void {
  console.error(`${process.stderr.isTTY ? "\r\x1b[K" : ""}Done in ${elapsed()}.`);
}
