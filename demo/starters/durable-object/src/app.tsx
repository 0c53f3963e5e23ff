import { useStream } from "@langchain/react";
import type { HITLRequest } from "langchain";
import { connect } from "langgraph-checkpoint-edge/client";
import { type MouseEvent, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

await fetch("/api/session", { method: "POST" });
const connection = connect("/api");

function Chat() {
  // The thread's id is in the URL, so a reload opens the same thread. A new chat gets one with its first message.
  const [threadId, setThreadId] = useState(location.hash.slice(1) || null);
  const onThreadId = (id: string) => {
    history.replaceState(null, "", `#${id}`);
    setThreadId(id);
  };
  const chat = useStream({ assistantId: "agent", threadId, onThreadId, ...connection });
  const [threads, setThreads] = useState<{ thread_id: string; metadata?: Record<string, unknown> | null }[]>([]);
  useEffect(() => {
    chat.client.threads.search({ select: ["thread_id", "metadata"], limit: 50 }).then(setThreads, console.error);
  }, [chat.client, chat.isLoading, chat.messages.length]);

  const send = (form: FormData) => {
    const content = form.get("text") as string;
    const metadata = chat.messages.length === 0 ? { title: content.slice(0, 60) } : undefined;
    void chat.submit({ messages: [{ type: "human", content }] }, { metadata });
  };
  const request = chat.interrupt?.value as HITLRequest | undefined;
  const decide = (type: string) => (click: MouseEvent) => {
    // The second half of a double click could land on the next request.
    if (click.detail < 2) void chat.respond({ decisions: [{ type }] }, { interruptId: chat.interrupt?.id });
  };

  return (
    <>
      <nav>
        <a href="#">New chat</a>
        {threads.map(({ thread_id, metadata }) => (
          <a key={thread_id} href={`#${thread_id}`} aria-current={thread_id === threadId}>
            {(metadata?.title as string) ?? "Untitled"}
          </a>
        ))}
      </nav>
      <main aria-busy={chat.isLoading}>
        {chat.messages.map(
          ({ id, type, text }) =>
            type !== "tool" && (
              <p key={id} className={type}>
                {text}
              </p>
            ),
        )}
        {request && !chat.isLoading && (
          <section aria-label="Approval">
            <p>{request.actionRequests[0].description}</p>
            <button onClick={decide("approve")}>Approve</button> <button onClick={decide("reject")}>Reject</button>
          </section>
        )}
        {chat.error instanceof Error && <p role="alert">{chat.error.message}</p>}
        <form action={send}>
          <input name="text" aria-label="Message" placeholder="Message" autoComplete="off" required autoFocus />
        </form>
      </main>
    </>
  );
}

const root = createRoot(document.getElementById("root") as HTMLElement);
const render = () => root.render(<Chat key={crypto.randomUUID()} />);
addEventListener("hashchange", render);
render();
