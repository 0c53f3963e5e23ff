import type { BaseMessage } from "@langchain/core/messages";

/** What the scripted model says next. */
export interface Line {
  readonly text: string;
  readonly call?: { readonly name: string; readonly args: Record<string, unknown> };
}

/** Chosen by chance, so that a regenerated reply can differ. */
const OPENINGS = ["Here you go.", "All done.", "That's finished.", "Done."];

function answerTo(question: string): Line {
  const [, fact] = /^remember (?:that )?(.+)/is.exec(question) ?? [];
  if (fact) return { text: "", call: { name: "remember", args: { fact } } };
  if (/\b(remember|recall|know about me)\b/i.test(question)) return { text: "", call: { name: "recall", args: {} } };

  if (/\btrip\b/i.test(question)) {
    const days = Number(/(\d{1,3})[- ]day/i.exec(question)?.[1] ?? 7);
    const city = /\bto (\p{L}[\p{L} ]{0,40})/u.exec(question)?.[1]?.trim() ?? "Lisbon";
    const text = "This takes a while. Reload the page or press Crash, and I will carry on.";
    return { text, call: { name: "plan_trip", args: { city, days } } };
  }

  if (/\bemail\b/i.test(question)) {
    const to = /[\w.+-]{1,64}@[\w.-]{0,200}\w/.exec(question)?.[0] ?? "team@example.com";
    const body = /\bthat (.+)/is.exec(question)?.[1] ?? "Hello!";
    return { text: "", call: { name: "send_email", args: { to, subject: "A quick note", body } } };
  }

  const [, a, sign, b] = /(-?\d{1,15}(?:\.\d+)?) ?([-+*/×x]) ?(-?\d{1,15}(?:\.\d+)?)/.exec(question) ?? [];
  if (sign) {
    const args = { a: Number(a), operator: sign.replace(/[×x]/, "*"), b: Number(b) };
    return { text: "", call: { name: "calculate", args } };
  }

  const quoted = question.length > 200 ? `${question.slice(0, 200)}…` : question;
  return {
    text: `You said “${quoted}”. I am a scripted model, so I only know a few tricks: ask me to plan a trip, send an email, do a sum or remember something.`,
  };
}

function reportOn({ name, text }: BaseMessage): string {
  const opening = OPENINGS[Math.floor(Math.random() * OPENINGS.length)];
  if (name === "calculate") return `${opening} The answer is ${text}.`;
  if (name === "plan_trip" && text.startsWith("Day")) return `${opening} Your trip is planned:\n${text}`;
  if (name === "remember" && text === "Saved.") return "I will remember that. Start a new thread and ask what I know.";
  if (name === "recall") return `This is what I remember:\n${text}`;
  return text;
}

export function nextLine(messages: readonly BaseMessage[]): Line {
  const last = messages.at(-1);
  return last?.type === "tool" ? { text: reportOn(last) } : answerTo(last?.text ?? "");
}
