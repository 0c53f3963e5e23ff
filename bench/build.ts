// Builds the package and the code that runs it.
import { execFileSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type BuildOptions, build, type Plugin } from "esbuild";

export const NAME = "langgraph-checkpoint-edge";
/** This code runs as a bundle in that directory. */
export const BUILD = fileURLToPath(new URL(".", import.meta.url));
export const BENCH = join(BUILD, "..");
export const ROOT = join(BENCH, "..");

function run(cwd: string, program: string, ...args: string[]): void {
  execFileSync(program, args, { cwd, stdio: ["ignore", 2, 2] });
}

/** Puts the package where the bundles find it by name. dist/ is left alone, so a build elsewhere disturbs no run. */
export function buildPackage(): void {
  const target = join(BUILD, "node_modules", NAME);
  run(ROOT, "npm", "run", "build", "--silent", "--", join(target, "dist"));
  copyFileSync(join(ROOT, "package.json"), join(target, "package.json"));
}

const builtPackage: Plugin = {
  name: "built-package",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^${NAME}(/|$)`) }, ({ path, kind, pluginData }) =>
      // The inner call comes through here too.
      pluginData ? undefined : bundler.resolve(path, { kind, resolveDir: BUILD, pluginData: true }),
    );
  },
};

// The tsconfig files map the package's names to its sources, so they are ignored.
const COMMON = { bundle: true, format: "esm", target: "es2022", tsconfigRaw: {}, logLevel: "error" } as const;

const RUNTIMES = {
  node: { platform: "node", packages: "external" },
  browser: { plugins: [builtPackage] },
  workerd: { plugins: [builtPackage], conditions: ["workerd", "worker"], external: ["node:*", "cloudflare:*"] },
} satisfies Record<string, BuildOptions>;

const bundles = new Map<string, Promise<string>>();

/** Bundles a file of bench/, given without its extension, and resolves to the path of the result. */
export function bundle(entry: string, runtime: keyof typeof RUNTIMES): Promise<string> {
  const outfile = join(BUILD, `${entry.replaceAll("/", "-")}.js`);
  const options = { ...COMMON, ...RUNTIMES[runtime], entryPoints: [join(BENCH, `${entry}.ts`)], outfile };
  const built = bundles.get(entry) ?? build(options).then(() => outfile);
  bundles.set(entry, built);
  return built;
}
