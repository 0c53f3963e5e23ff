import { IndexedDBSaver } from "langgraph-checkpoint-edge/indexeddb";
import { ChatService } from "../../chat/service.js";
import { savedEndpoint } from "./settings.js";

export const browserChat = new ChatService({
  saver: new IndexedDBSaver({ name: "durable-chat" }),
  endpoint: savedEndpoint,
  crash: () => location.reload(),
});
