import { createHash } from "node:crypto";
import { defineConfig, type Plugin } from "vite";

const SERVICE_WORKER = "service-worker.js";

/** Tells the service worker which files make up this build. */
function precache(): Plugin {
  return {
    name: "precache",
    enforce: "post",
    generateBundle(_options, bundle) {
      const assets = Object.keys(bundle).filter((name) => name.startsWith("assets/"));
      const build = {
        version: createHash("sha256").update(assets.join()).digest("hex").slice(0, 16),
        files: ["/", "/icon.svg", ...assets.map((name) => `/${name}`)],
      };
      const worker = bundle[SERVICE_WORKER];
      if (worker?.type === "chunk") worker.code = `const BUILD = ${JSON.stringify(build)};\n${worker.code}`;
    },
  };
}

export default defineConfig({
  plugins: [precache()],
  resolve: { tsconfigPaths: true },
  build: {
    // LangGraph is large. It loads after the page is ready to type in.
    chunkSizeWarningLimit: 1500,
    rolldownOptions: {
      input: { page: "index.html", "service-worker": "service-worker/index.ts" },
      output: { entryFileNames: ({ name }) => (name === "page" ? "assets/[name]-[hash].js" : SERVICE_WORKER) },
    },
  },
});
