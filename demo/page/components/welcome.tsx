import type { ReactNode } from "react";

const SUGGESTIONS = [
  { label: "A slow task", prompt: "Plan a 7-day trip to Lisbon" },
  { label: "An approval", prompt: "Email team@example.com that the demo works" },
  { label: "A tool call", prompt: "What is 1234 × 5678?" },
  { label: "A reminder", prompt: "Remind me in 10 seconds to stretch" },
  { label: "Remember", prompt: "Remember that I like green tea" },
  { label: "Recall", prompt: "What do you remember about me?" },
];

interface Props {
  onPick: (prompt: string) => void;
}

export function Welcome({ onPick }: Props): ReactNode {
  return (
    <div className="welcome">
      <h2>A chat that you cannot break by reloading</h2>
      <p className="muted">
        Start the slow task. Then reload the page, press Crash or open a second tab, and watch the agent go on from its
        last step.
      </p>
      <div className="cards">
        {SUGGESTIONS.map(({ label, prompt }) => (
          <button key={label} type="button" onClick={() => onPick(prompt)}>
            <small>{label}</small> {prompt}
          </button>
        ))}
      </div>
    </div>
  );
}

/** The same prompts, in short, for a thread that has begun. */
export function Suggestions({ onPick }: Props): ReactNode {
  return (
    <div className="chips" role="group" aria-label="Suggestions">
      {SUGGESTIONS.map(({ label, prompt }) => (
        <button key={label} type="button" title={prompt} onClick={() => onPick(prompt)}>
          {label}
        </button>
      ))}
    </div>
  );
}
