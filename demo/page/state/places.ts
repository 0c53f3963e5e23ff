/** Where the agent can run and be stored. */
export const PLACES = {
  browser: { label: "This browser", about: "The agent runs in this tab, and IndexedDB keeps its state." },
  "durable-object": { label: "Durable Object", about: "The agent runs and is stored in a Durable Object of your own." },
  d1: { label: "Worker + D1", about: "The agent runs in a Worker, and a D1 database keeps its state." },
} as const;

export type Place = keyof typeof PLACES;

export const PLACE_NAMES = Object.keys(PLACES) as Place[];
