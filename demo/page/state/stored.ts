/** JSON in Web Storage. A browser may deny that, and the page then works with a shorter memory. */
class Stored {
  readonly #area: () => Storage;

  constructor(area: () => Storage) {
    this.#area = area;
  }

  get<T>(key: string): T | undefined {
    return this.#try((area) => (JSON.parse(area.getItem(key) ?? "null") as T | null) ?? undefined);
  }

  /** `undefined` removes the key. */
  set(key: string, value: unknown): void {
    this.#try((area) => (value === undefined ? area.removeItem(key) : area.setItem(key, JSON.stringify(value))));
  }

  keys(): string[] {
    return this.#try(Object.keys) ?? [];
  }

  #try<T>(use: (area: Storage) => T): T | undefined {
    try {
      return use(this.#area());
    } catch {
      return undefined;
    }
  }
}

export const inBrowser = new Stored(() => localStorage);
export const inTab = new Stored(() => sessionStorage);
