export const LIMITS = { text: 8000, title: 120, jsonBytes: 2 ** 20, importBytes: 20 * 2 ** 20 } as const;
