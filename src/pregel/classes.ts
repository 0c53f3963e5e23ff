// LangGraph knows its own classes by a field, so that they survive JSON and a second copy of the package.

export const CLASS_KEY: string = "lg_name";

/** The name of the LangGraph class that a value is or claims to be, such as "Command" or "Send". */
export function graphClassOf(value: unknown): unknown {
  return (value as Record<string, unknown> | null | undefined)?.[CLASS_KEY];
}

/** Whether a reducer's channel would take this plain object for an `Overwrite`. */
export function isPlainOverwrite(value: Record<string, unknown>): boolean {
  return "__overwrite__" in value || value.type === "__overwrite__";
}
