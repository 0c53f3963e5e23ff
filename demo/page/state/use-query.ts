import { useEffect, useState } from "react";
import { messageOf } from "./refusals.js";

export interface Query<T> {
  readonly data?: T | undefined;
  readonly error?: string;
}

/** Loads again whenever `inputs` change. The last result stays up meanwhile, so that nothing flickers. */
export function useQuery<T>(load: () => Promise<T>, inputs: readonly unknown[]): Query<T> {
  const [query, setQuery] = useState<Query<T>>({});
  useEffect(() => {
    let current = true;
    load().then(
      (data) => current && setQuery({ data }),
      (error: unknown) => current && setQuery(({ data }) => ({ data, error: messageOf(error) })),
    );
    return () => {
      current = false;
    };
  }, inputs);
  return query;
}
