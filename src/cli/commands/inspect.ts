import { once } from "node:events";
import { messageOf } from "../../base/errors.js";
import type { Command } from "../command.js";
import { CommandError } from "../errors.js";
import { countOption } from "../options.js";
import { servePage } from "../page-server.js";

export const inspectCommand: Command = {
  operands: ["FILE"],
  summary: "Serve the inspector on 127.0.0.1",
  details:
    "Serves the inspector until you press Ctrl-C. Open the address that it prints:\nonly this machine can reach it, and its path is a secret.",
  options: ["port", "all-scopes"],
  async run({ operands: [path], options, stores, signal, print, warn }) {
    const port = countOption(options, "port", 0, 65_535) ?? 0;
    const opened = await stores.open(path);
    // A wrong key is better told here than in the page.
    await stores.each(opened, ({ core }) => core.threads.threadIds().next());
    const { server, url } = await servePage(opened, port, (error) => warn(messageOf(error))).catch((cause: unknown) => {
      if ((cause as NodeJS.ErrnoException).code !== "EADDRINUSE") throw cause;
      throw new CommandError(`The port ${port} is in use. Leave out --port to take a free one.`, { cause });
    });
    print({ url }, () => [`The inspector is at ${url}`, "Press Ctrl-C to stop."]);
    if (!signal.aborted) await once(signal, "abort");
    server.close().closeAllConnections();
  },
};
