import { Client, type Thread } from "@langchain/langgraph-sdk";
import { subscribeThreads } from "langgraph-checkpoint-edge/client";
import { type MouseEvent, useEffect, useState } from "react";
import { connection } from "./connection.js";

const PAGE = 20;
const client = new Client(connection);
const closeOnLink = ({ target, currentTarget }: MouseEvent<HTMLElement>) =>
  target instanceof HTMLAnchorElement && currentTarget.hidePopover();

export function Threads({ current }: { current: string | null }) {
  const [offset, setOffset] = useState(0);
  const [threads, setThreads] = useState<Thread[]>([]);
  useEffect(() => {
    let latest = 0;
    const unsubscribe = subscribeThreads(connection, () => {
      const read = ++latest;
      client.threads
        .search({ select: ["thread_id", "metadata"], offset, limit: PAGE + 1 })
        .then((found) => read === latest && setThreads(found), console.error);
    });
    return () => (latest++, unsubscribe());
  }, [offset]);

  return (
    <>
      <button popoverTarget="threads">Chats</button>
      <nav id="threads" popover="auto" className="scrolls" onClick={closeOnLink}>
        <a href="#">New chat</a>
        {threads.slice(0, PAGE).map(({ thread_id, metadata }) => (
          <a key={thread_id} href={`#${thread_id}`} aria-current={thread_id === current}>
            {(metadata?.title as string) || "Untitled"}
          </a>
        ))}
        {offset > 0 && <button onClick={() => setOffset(offset - PAGE)}>Newer</button>}
        {threads.length > PAGE && <button onClick={() => setOffset(offset + PAGE)}>Older</button>}
      </nav>
    </>
  );
}
