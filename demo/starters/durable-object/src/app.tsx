import { createRoot } from "react-dom/client";
import { Chat } from "./chat.js";
import { Threads } from "./threads.js";

const root = createRoot(document.getElementById("root") as HTMLElement);

// The thread's id is in the URL, so a reload opens the same thread. A new chat gets one with its first message.
function render(visit: number) {
  const threadId = location.hash.slice(1) || null;
  const onThreadId = (id: string) => {
    history.replaceState(null, "", `#${id}`);
    render(visit);
  };
  root.render(
    <>
      <Threads current={threadId} />
      <Chat key={visit} threadId={threadId} onThreadId={onThreadId} />
    </>,
  );
}
addEventListener("hashchange", ({ timeStamp }) => render(timeStamp));
render(0);
