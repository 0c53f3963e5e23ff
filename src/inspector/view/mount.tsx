/** @jsxImportSource preact */
import { render } from "preact";
import type { Reader } from "../api.js";
import { App } from "./app.js";
import { type Environment, EnvironmentContext } from "./environment.js";
import { Pulse } from "./pulse.js";
import { STYLES } from "./styles.js";

export interface MountOptions extends Pick<Environment, "onSelect"> {
  readonly reader: Reader;
  /** Whether each read may cost money, or keep a server awake. */
  readonly isMetered: boolean;
  readonly threadId?: string | undefined;
}

/** Renders into a shadow root, which keeps the page's styles and the inspector's apart. */
export function mount(parent: Element, { reader, isMetered, threadId, onSelect }: MountOptions): () => void {
  const document = parent.ownerDocument;
  const window = document.defaultView as Window & typeof globalThis;
  const host = document.createElement("langgraph-inspector");
  const root = host.attachShadow({ mode: "open" });
  // Unlike a style element, this needs no exception in a Content Security Policy.
  const sheet = new window.CSSStyleSheet();
  sheet.replaceSync(STYLES);
  root.adoptedStyleSheets = [sheet];
  parent.append(host);

  const pulse = new Pulse(host, isMetered);
  // A page that has chosen its color scheme decides, and otherwise the system does. CSS cannot tell the two apart.
  const followScheme = (): void => {
    host.toggleAttribute("by-system", !/light|dark/.test(window.getComputedStyle(parent).colorScheme));
  };
  followScheme();
  pulse.listeners.add(followScheme);
  render(
    <EnvironmentContext.Provider value={{ reader, pulse, onSelect }}>
      <div class="root">
        <App threadId={threadId} />
      </div>
    </EnvironmentContext.Provider>,
    root,
  );
  return () => {
    pulse.stop();
    render(null, root);
    host.remove();
  };
}
