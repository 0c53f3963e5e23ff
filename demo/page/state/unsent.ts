import { type Address, nameOf } from "./address.js";
import { inTab } from "./stored.js";

// The words in a thread's message box, which outlive a reload.

export function unsentOf(address: Address): string {
  return inTab.get<string>(`unsent/${nameOf(address)}`) ?? "";
}

export function setUnsent(address: Address, text: string): void {
  inTab.set(`unsent/${nameOf(address)}`, text || undefined);
}

export function carryUnsent(from: Address, to: Address): void {
  const text = unsentOf(from);
  setUnsent(from, "");
  if (text) setUnsent(to, text);
}
