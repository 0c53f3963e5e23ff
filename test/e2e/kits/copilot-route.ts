import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { fileIn } from "../../docs/examples.js";
import { KITS } from "./bundle.js";

/** Below node_modules, so that the block finds its packages. */
const FILE = join(KITS, "node_modules/.cache/copilot-route.mjs");

/** Loads the route of docs/kits.md for a server. */
export async function copilotRoute(agentUrl: string): Promise<(request: Request) => Promise<Response>> {
  Object.assign(process.env, { AGENT_URL: agentUrl, COPILOTKIT_TELEMETRY_DISABLED: "true" });
  await mkdir(dirname(FILE), { recursive: true });
  await writeFile(FILE, await fileIn("docs/kits.md", "copilot-route.js"));
  return (await import(`${pathToFileURL(FILE).href}?${encodeURIComponent(agentUrl)}`)).default;
}
