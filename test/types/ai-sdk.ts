// The transport fits both versions of the AI SDK, also in a chat with types of its own.
import { Chat as Chat6, useChat as useChat6 } from "@ai-sdk/react";
import type * as ai6 from "ai";
import type * as ai7 from "ai-7";
import { Chat as Chat7, useChat as useChat7 } from "ai-sdk-react-4";
import { chatTransport } from "../../src/ai-sdk/index.js";
import { connect } from "../../src/client/index.js";

type Tools = { pay: { input: { amount: number }; output: string } };
type Data = { custom: number };

const transport = chatTransport(connect("/api"), { assistantId: "agent" });

transport satisfies ai6.ChatTransport<ai6.UIMessage<{ at: number }, Data, Tools>>;
transport satisfies ai7.ChatTransport<ai7.UIMessage<{ at: number }, Data, Tools>>;
transport.attach(useChat6({ id: "a", transport }));
transport.attach(useChat7({ id: "a", transport }));
transport.attach(new Chat6({ id: "a", transport }));
transport.attach(new Chat7({ id: "a", transport }));

// @ts-expect-error It takes the chat, and not its id.
transport.attach("a");
