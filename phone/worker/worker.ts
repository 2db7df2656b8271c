// The service worker. It starts the app with no network, takes a new version only whole, and shows a push.

declare const self: ServiceWorkerGlobalScope;
/** The address of each file of this version, and its digest. The build fills it in. */
declare const FILES: Record<string, string>;
declare const VERSION: string;

/** Other apps may share the origin, and so the list of caches. */
const CACHES = `countersign ${self.registration.scope} `;
const CACHE = CACHES + VERSION;

/** A host that is half-way through an update, or changes a file on the way, leaves the old version in place. */
async function keepFiles(): Promise<void> {
  const requests = Object.entries(FILES).map(([url, integrity]) => new Request(url, { integrity, cache: "no-cache" }));
  await (await caches.open(CACHE)).addAll(requests);
}

async function takeOver(): Promise<void> {
  const old = (await caches.keys()).filter((name) => name.startsWith(CACHES) && name !== CACHE);
  await Promise.all(old.map((name) => caches.delete(name)));
  await self.clients.claim();
}

async function fromCache(request: Request): Promise<Response> {
  const url = request.url.replace(/[?#].*/, "").replace(/\/index\.html$/, "/");
  return (await caches.match(url, { cacheName: CACHE, ignoreVary: true })) ?? fetch(request);
}

async function openApp(): Promise<void> {
  const [open] = await self.clients.matchAll({ type: "window" });
  await (open ? open.focus() : self.clients.openWindow(self.registration.scope));
}

self.addEventListener("install", (event) => event.waitUntil(keepFiles()));
self.addEventListener("activate", (event) => event.waitUntil(takeOver()));
self.addEventListener("fetch", (event) => event.respondWith(fromCache(event.request)));
// The page says when it can be loaded anew without losing anything.
self.addEventListener("message", (event) => event.waitUntil(self.skipWaiting()));

// Nothing of the push is shown, since the relay could put any words there. iOS ends a subscription that shows nothing.
self.addEventListener("push", (event) => {
  const options = { body: "An agent is waiting for you.", icon: "icon-192.png", tag: "waiting", renotify: true };
  event.waitUntil(self.registration.showNotification("Countersign", options));
});

// Only the page has the keys to tell the relay of a new subscription.
self.addEventListener("pushsubscriptionchange", (event) => {
  const options = { body: "Open the app once, so that it can go on ringing.", icon: "icon-192.png", tag: "renew" };
  event.waitUntil(self.registration.showNotification("Countersign", options));
});

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openApp());
});

export {};
