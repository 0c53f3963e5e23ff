import { defineConfig } from "vitest/config";
import { firefox, webkit } from "../../scripts/browser-providers.js";
import { browserProject } from "../../scripts/test-projects.js";

const exclude = ["test/browser/chromium/**"];

export default defineConfig({
  test: {
    projects: [
      browserProject("firefox", "firefox", firefox, { exclude }),
      browserProject("webkit", "webkit", webkit, { exclude }),
    ],
  },
});
