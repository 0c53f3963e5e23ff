import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { syncClient } from "langgraph-checkpoint-edge/sync";
import { ChatService } from "../../chat/service.js";
import { noteEdit } from "./edits.js";
import { savedEndpoint } from "./settings.js";

export const saver = new IndexedDBSaver({ name: "durable-chat" });
saver.subscribeThreads(noteEdit);

export const browserChat = new ChatService({ saver, endpoint: savedEndpoint, crash: () => location.reload() });

export const sync = syncClient(saver, { url: "/api/hub/sync", pollMs: 3000 });
