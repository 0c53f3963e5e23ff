const UNLINKED =
  "Your other devices have this step too, and the server refused to give it to this browser. " +
  "Look under Sync, or send a new message.";

/** The library's messages are for developers. These are the cases that a visitor can do something about. */
const WORDS: Partial<Record<string, string>> = {
  unknown_interrupt:
    "That request was already answered or cancelled in another tab or on another device, so your answer was not used.",
  conflict: "This run was already continued in another tab or on another device.",
  thread_busy: "The thread is busy with another run.",
  offline:
    "Your other devices have this step too, so it needs the server, which cannot be reached. " +
    "Try again when you are online, or send a new message.",
  refused: UNLINKED,
  wrong_hub: UNLINKED,
  thread_not_found: "That thread no longer exists.",
  invalid_export: "That file is not an exported thread, or is damaged. Nothing was imported.",
  storage_full: "The storage is full. Prune or delete a thread to make room.",
};

/** The statuses that say that the server is out of reach. With any other, it has seen the request. */
export const OUTAGES = [502, 503, 504];

/** The server's no, as against a run that has failed. */
export class Refusal extends Error {}

export async function refusalOf(response: Response): Promise<Refusal> {
  const { code, error, message } = await response.json().catch(() => ({}));
  return new Refusal(WORDS[code ?? error] ?? message ?? `The server answered ${response.status}.`);
}

/** `fetch` fails with a TypeError, which LangGraph's client renames. It gives a status only in its text. */
export function isOutage(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const status = /^(?:HTTP|Protocol request failed:) (\d+)/.exec(error.message)?.[1];
  return /^(Type|Connection)Error$/.test(error.name) || OUTAGES.includes(Number(status));
}

export function messageOf(error: unknown): string {
  if (isOutage(error)) return "The server cannot be reached.";
  const text = error instanceof Error ? error.message : String(error);
  // The client quotes the whole body of a refusal.
  const quoted = /^HTTP \d+: .*"message":("(?:[^"\\]|\\.)*")/.exec(text)?.[1];
  return quoted ? (JSON.parse(quoted) as string) : text;
}
