import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { config } from "zod/v4/core";
import { App } from "./components/app.js";
import { ignoreRepeatedPresses, keepFocus } from "./input.js";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/chat.css";
import "./styles/markdown.css";

// Otherwise zod tries eval, which the Content-Security-Policy forbids and reports.
config({ jitless: true });

ignoreRepeatedPresses();
keepFocus();

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <App />
  </StrictMode>,
);

// Without it, as over plain HTTP or in some private windows, the page only lacks its offline copy.
navigator.serviceWorker?.register("/service-worker.js").catch(() => {});
