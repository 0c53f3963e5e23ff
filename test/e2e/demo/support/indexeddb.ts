import type { Page } from "@playwright/test";

/** Each row of the page's database: its key and then its value, with one character for a byte. */
export function rowsInBrowser(page: Page): Promise<string[]> {
  return page.evaluate(async () => {
    const result = <T>(request: IDBRequest<T>) =>
      new Promise<T>((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await result(indexedDB.open("durable-chat"));
    const [name] = database.objectStoreNames;
    const store = database.transaction(name).objectStore(name);
    const [keys, values] = await Promise.all([result(store.getAllKeys()), result(store.getAll())]);
    database.close();
    return values.map((value, index) => (keys[index] as string) + new TextDecoder("latin1").decode(value));
  });
}
