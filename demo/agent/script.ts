import type { BaseMessage } from "@langchain/core/messages";
import { formatAnswer, nextOperation } from "./arithmetic.js";

/** What the scripted model says next. */
export interface Line {
  readonly text: string;
  readonly call?: { readonly name: string; readonly args: Record<string, unknown> };
}

/** Chosen by chance, so that a regenerated reply can differ. */
const OPENINGS = ["Here you go.", "All done.", "That's finished.", "Done."];

const NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split(" ");
const SECONDS: Partial<Record<string, number>> = { second: 1, minute: 60, hour: 3600, day: 86_400, week: 604_800 };
const POLITE =
  /^(?:(?:please|kindly|hey|hi|hello|thanks|thank you|ok(?:ay)?|also|and|now|(?:can|could|would|will) you)[\s,.!]+)+/i;
const REMEMBER = "(?:remember|don['’]?t forget|keep in mind)";
const FACT_AFTER = new RegExp(`(?:^|[,.!;:] |please |you to )${REMEMBER}(?: this)?[:,]?\\s+(that\\s+)?(.+)`, "is");
const FACT_BEFORE = new RegExp(`^(.+)[,.;]\\s+(?:please )?${REMEMBER} (?:that|this|it)[.!]?$`, "is");

function call(name: string, args: Record<string, unknown>, text = ""): Line {
  return { text, call: { name, args } };
}

/** The request without its courtesies. */
function requestIn(question: string): string {
  return question
    .trim()
    .replace(POLITE, "")
    .replace(/,? please[.!?]?$/i, "");
}

/** What the request asks to have remembered. "Remember what I like?" asks to recall. */
function factIn(request: string): string | undefined {
  const before = FACT_BEFORE.exec(request)?.[1];
  const [, that, fact = ""] = FACT_AFTER.exec(request) ?? [];
  const asks = /^(?:(?:what|who|where|when|which|how|anything|me)\b|(?:that|this|it)\W*$)|^my \S+( \S+)?\?$/i;
  return before ?? (that || !asks.test(fact) ? fact.replace(/\?$/, "") : undefined);
}

/** A number in digits or in a word. */
function countIn(word: string): number | undefined {
  return /^\d+$/.test(word)
    ? Number(word)
    : NUMBERS.indexOf(word.toLowerCase().replace(/^an?$/, "one")) + 1 || undefined;
}

function reminderIn(request: string): Line {
  const [delay = "", count = "", unit = ""] = /\bin (\w+) (second|minute|hour|day|week)s?\b/i.exec(request) ?? [];
  const seconds = (countIn(count) ?? 0) * (SECONDS[unit.toLowerCase()] ?? 0);
  if (!(seconds > 0 && seconds <= 604_800)) {
    return { text: "Tell me how long to wait, up to a week, as in “Remind me in 10 seconds to stretch”." };
  }
  const text = request.replace(delay, "").replace(/^remind me[\s,]*(?:to |that |about |of )?/i, "");
  return call("set_reminder", { text: text.trim().slice(0, 500) || "It is time.", seconds });
}

function answerTo(question: string): Line {
  const request = requestIn(question);
  if (/^remind me\b/i.test(request)) return reminderIn(request);
  const fact = factIn(request);
  if (fact) return call("remember", { fact });

  if (/^(?:e-?mail\b|(?:send|write)\b.*(?:\be-?mail\b|@))/is.test(request)) {
    const to = /[\w.+-]{1,64}@[\w.-]{0,200}\w/.exec(request)?.[0] ?? "team@example.com";
    const body = /\b(?:that|saying) (.+)/is.exec(request)?.[1] ?? "Hello!";
    return call("send_email", { to, subject: "A quick note", body });
  }

  if (/\bplan\b/i.test(request) && /\btrip\b/i.test(request)) {
    const [, count = "", unit] = /\b(\w+)[- ](day|week)s?\b/.exec(request.toLowerCase()) ?? [];
    const given = countIn(count);
    const days = given === undefined ? 7 : given * (unit === "week" ? 7 : 1);
    const place = /\btrip to ((?:St\. )?\p{L}[\p{L} '’-]{0,40})/iu.exec(request)?.[1] ?? "Lisbon";
    const city = place.replace(/ (?:for|in|on|next|this|with)\b.*/i, "").trim();
    return call(
      "plan_trip",
      { city, days },
      "This takes a while. Reload the page or press Crash, and I will carry on.",
    );
  }

  if (/\b(?:remember|recall|know about me)\b/i.test(request)) return call("recall", {});

  const operation = nextOperation(request, []);
  if (typeof operation === "object") return call("calculate", operation);

  const quoted = question.length > 200 ? `${question.slice(0, 200)}…` : question;
  return {
    text: `You said “${quoted}”. I am a scripted model, so I only know a few tricks: ask me to plan a trip, send an email, do a sum, set a reminder or remember something.`,
  };
}

function reportOn({ name, text }: BaseMessage, question: string, results: number[]): Line {
  const opening = OPENINGS[Math.floor(Math.random() * OPENINGS.length)];
  if (name === "calculate") {
    const next = results.some(Number.isNaN) ? undefined : nextOperation(requestIn(question), results);
    if (typeof next === "object") return call(name, next);
    return { text: `${opening} The answer is ${next === undefined ? text : formatAnswer(next)}.` };
  }
  if (name === "plan_trip" && text.startsWith("Day")) return { text: `${opening} Your trip is planned:\n${text}` };
  if (name === "remember" && text === "Saved.") {
    return { text: "I will remember that. Start a new thread and ask what I know." };
  }
  return { text: name === "recall" ? `This is what I remember:\n${text}` : text };
}

export function nextLine(messages: readonly BaseMessage[]): Line {
  const [asked, ...since] = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
  const question = asked?.text ?? "";
  const results = since.filter(({ type }) => type === "tool");
  const last = results.at(-1);
  if (!last) return answerTo(question);
  return reportOn(
    last,
    question,
    results.map(({ text }) => Number(text)),
  );
}
