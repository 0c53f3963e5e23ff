import { type Context, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Reader } from "../api.js";
import type { InspectOptions } from "../index.js";
import type { Pulse } from "./pulse.js";

export interface Environment extends Pick<InspectOptions, "onSelect"> {
  readonly reader: Reader;
  readonly pulse: Pulse;
}

export const EnvironmentContext: Context<Environment | undefined> = createContext<Environment | undefined>(undefined);

/** Changes whenever the thread that is shown does. Outside a thread there is none. */
export const RevisionContext: Context<string | undefined> = createContext<string | undefined>(undefined);

export function useEnvironment(): Environment {
  return useContext(EnvironmentContext) as Environment;
}
