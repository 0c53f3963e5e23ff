// Keeps a copy of the page, so that the browser mode loads with no network.

declare const self: ServiceWorkerGlobalScope;
/** Written in by the build. */
declare const BUILD: { readonly version: string; readonly files: readonly string[] };

async function install(): Promise<void> {
  await (await caches.open(BUILD.version)).addAll(BUILD.files);
  await self.skipWaiting();
}

async function activate(): Promise<void> {
  // The build before this one stays, since a tab that still runs it may load more of its files.
  const older = (await caches.keys()).filter((name) => name !== BUILD.version).slice(0, -1);
  await Promise.all(older.map((name) => caches.delete(name)));
  await self.clients.claim();
}

async function respond(request: Request): Promise<Response> {
  // Only the page can be out of date: scripts and styles have their hash in their name.
  if (request.mode !== "navigate") return (await caches.match(request)) ?? fetch(request);
  return fetch(request).catch(async () => (await caches.match("/", { cacheName: BUILD.version })) ?? Response.error());
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  if (origin === self.location.origin && !pathname.startsWith("/api/")) event.respondWith(respond(event.request));
});

export type {};
