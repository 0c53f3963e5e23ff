import { Component, createRef, type ReactNode } from "react";
import { VIEW_MESSAGES } from "../../chat/api.js";

/** By how many messages the view moves, once the reader is this many pixels from its edge. */
const STRIDE = 40;
const MARGIN = 400;

interface Props {
  earlier: number;
  later: number;
  /** `undefined` asks for the end of the thread. */
  onShowFrom: (index: number | undefined) => void;
  children: ReactNode;
}

/** A message on the screen, and how far down it is. */
type Anchor = { readonly node: Element; readonly top: number } | null;

/**
 * Scrolls through a thread of any length by moving a view of `VIEW_MESSAGES` along it. It is a class because no hook
 * can measure the page just before React changes it.
 */
export class Scroller extends Component<Props> {
  readonly #box = createRef<HTMLDivElement>();
  /** Where to scroll once the messages there have arrived. */
  #goal: "start" | "end" | undefined;

  jumpTo(goal: "start" | "end"): void {
    const { earlier, later, onShowFrom } = this.props;
    const isShown = (goal === "start" ? earlier : later) === 0;
    this.#goal = isShown ? undefined : goal;
    onShowFrom(goal === "start" && earlier + later > 0 ? 0 : undefined);
    // The box is laid out from the bottom up: its `scrollTop` is 0 at the end, and negative above.
    if (isShown) this.#box.current?.scrollTo({ top: goal === "start" ? -this.#box.current.scrollHeight : 0 });
  }

  #onScroll({ scrollTop, scrollHeight, clientHeight }: Element): void {
    const { earlier, later, onShowFrom } = this.props;
    if (this.#goal) return;
    if (earlier > 0 && scrollHeight - clientHeight + scrollTop < MARGIN) onShowFrom(Math.max(0, earlier - STRIDE));
    else if (later > 0 && -scrollTop < MARGIN) onShowFrom(later > STRIDE ? earlier + STRIDE : undefined);
  }

  override getSnapshotBeforeUpdate(before: Props): Anchor {
    const box = this.#box.current;
    const followsEnd = before.later === 0 && box?.scrollTop === 0;
    if (!box || followsEnd || before.earlier === this.props.earlier) return null;
    const edge = box.getBoundingClientRect().top;
    const nodes = [...box.querySelectorAll(".transcript > *")];
    const node = nodes.find((one) => one.getBoundingClientRect().bottom > edge);
    return node ? { node, top: node.getBoundingClientRect().top } : null;
  }

  override componentDidUpdate(before: Props, _: unknown, anchor: Anchor): void {
    if (before.earlier === this.props.earlier) return;
    if (this.#goal) return this.jumpTo(this.#goal);
    if (anchor?.node.isConnected) this.#box.current?.scrollBy(0, anchor.node.getBoundingClientRect().top - anchor.top);
    // A fork has replaced what was on the screen.
    else if (this.props.later === 0) this.jumpTo("end");
  }

  override render(): ReactNode {
    const { earlier, later, children } = this.props;
    const [first, last, total] = [earlier + 1, earlier + VIEW_MESSAGES, earlier + VIEW_MESSAGES + later].map((count) =>
      count.toLocaleString("en"),
    );
    return (
      <>
        {earlier + later > 0 && (
          <div className="position row">
            <span className="grow clipped muted">
              Messages {first}–{last} of {total}
            </span>
            <button type="button" className="quiet" onClick={() => this.jumpTo("start")}>
              First
            </button>
            <button type="button" className="quiet" onClick={() => this.jumpTo("end")}>
              Latest
            </button>
          </div>
        )}
        <div
          ref={this.#box}
          className="scroller"
          role="region"
          aria-label="Conversation"
          tabIndex={0}
          onScroll={({ currentTarget }) => this.#onScroll(currentTarget)}
        >
          {children}
        </div>
      </>
    );
  }
}
