import type { KeyboardEvent, SubmitEvent } from "react";

/** A submit handler that keeps the page where it is, and reads the form's fields as trimmed text. */
export function submit(
  handle: (field: (name: string) => string) => void,
): (event: SubmitEvent<HTMLFormElement>) => void {
  return (event) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    handle((name) => (data.get(name) as string).trim());
  };
}

/** Enter sends, unless it comes with Shift or ends the composing of a character. */
export function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form?.requestSubmit();
}
