// A chat on `useChat`, in strict mode. Its server is in the page with `?local`, and otherwise at `?api` or /api.
import { useChat } from "@ai-sdk/react";
import { lastAssistantMessageIsCompleteWithApprovalResponses as sendAutomaticallyWhen } from "ai";
import { chatTransport } from "langgraph-checkpoint-edge/ai-sdk";
import { connect } from "langgraph-checkpoint-edge/client";
import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { agentServer } from "langgraph-checkpoint-edge/server";
import { StrictMode, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { linesOf, toldAgent } from "./chat-agent.js";

const connection = location.search.includes("local")
  ? agentServer({ agent: toldAgent(new IndexedDBSaver(), (point) => globalThis.hook(point)) }).connection
  : connect(new URLSearchParams(location.search).get("api") ?? "/api");
const transport = chatTransport(connection, { assistantId: "agent" });
globalThis.runStatus = async () =>
  (await (await connection.fetch(`${connection.apiUrl}/threads/first/runs`)).json())[0].status;

function Chat({ id }) {
  const chat = useChat({ id, transport, sendAutomaticallyWhen, resume: location.search.includes("resume") });
  useEffect(() => transport.attach(chat), [chat]);
  // A render in the same click must not make a stop look like an unmount.
  const [stops, setStops] = useState(0);
  const asked = chat.messages.at(-1)?.parts.find(({ state }) => state === "approval-requested");
  return (
    <form action={(form) => void chat.sendMessage({ text: form.get("text") })}>
      <input name="text" />
      <input type="button" value="Stop" onClick={() => (setStops(stops + 1), void chat.stop())} />
      <input type="button" value="Regenerate" onClick={() => void chat.regenerate()} />
      <input
        type="button"
        value="Approve"
        onClick={() => asked && void chat.addToolApprovalResponse({ id: asked.approval.id, approved: true })}
      />
      <p>{JSON.stringify([chat.error?.message ?? chat.status, ...linesOf(chat.messages)])}</p>
    </form>
  );
}

function App() {
  const [isShown, setShown] = useState(true);
  const [id, setId] = useState("first");
  return (
    <StrictMode>
      <input type="button" value="Toggle" onClick={() => setShown(!isShown)} />
      <input type="button" value="Switch" onClick={() => setId(id === "first" ? "second" : "first")} />
      {isShown && <Chat id={id} />}
    </StrictMode>
  );
}
createRoot(document.body.appendChild(document.createElement("main"))).render(<App />);
