// Two rules for every button of the page.

/** A button may have taken another's place, so it ignores the second half of a double click, and a key that is held. */
export function ignoreRepeatedPresses(): void {
  const ignore = (event: Event): void => {
    if (!(event.target as Element).closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", (event) => event.detail > 1 && ignore(event), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), true);
}

/** When the control with the focus goes away or is disabled, the focus moves on to where the visitor will need it. */
export function keepFocus(): void {
  let last: { element: Element; byKeyboard: boolean } | undefined;
  addEventListener("focusin", ({ target }) => {
    last = { element: target as Element, byKeyboard: (target as Element).matches(":focus-visible") };
  });
  const rescue = (): void => {
    if (!last || ![document.body, last.element].includes(document.activeElement ?? document.body)) return;
    if (last.element.checkVisibility() && !last.element.matches(":disabled")) return;
    // After a tap, the message box would bring up a phone's keyboard.
    const targets = ["dialog[open] button", last.byKeyboard ? ".composer textarea" : ".scroller", ".panes button"];
    const elements = targets.map((selector) => document.querySelector<HTMLElement>(selector));
    elements.find((element) => element?.checkVisibility())?.focus({ preventScroll: true });
  };
  const attributeFilter = ["disabled", "data-pane"];
  new MutationObserver(rescue).observe(document.body, { subtree: true, childList: true, attributeFilter });
}
