// A session has a cookie and a key. A browser sends the cookie to every port of a machine, but keeps its storage to
// one origin. So the key is kept there, and the server changes nothing without it.
export const keyHeader = "Trellis-Session-Key";

const keysItem = "trellis.session.keys";
const signOutItem = "trellis.session.ended";
const returnItem = "trellis.return";

/** The last few, since several installations may take turns at one address. */
const keys = () => localStorage.getItem(keysItem)?.split(" ") ?? [];

export function keepKey(key: string | null) {
  if (!key || !/^[A-Z2-7]{26,64}$/.test(key)) return;
  localStorage.setItem(keysItem, [...new Set([key, ...keys()])].slice(0, 8).join(" "));
}

/** With no key the page says so, and is asked to sign in before it finds that it can change nothing. */
const shownKeys = () => keys().join(" ") || "none";

function isAPI(address: string | URL) {
  const url = new URL(address, location.href);
  return url.origin === location.origin && url.pathname.startsWith("/api/");
}

/** Has every request of the page to the API show the key: those of plugins' scripts too, which know nothing of it. */
export function showKeyToAPI() {
  const plain = fetch.bind(window);
  window.fetch = (input, init) => {
    const request = input instanceof Request ? input : undefined;
    if (!isAPI(input instanceof Request ? input.url : input)) return plain(input, init);
    const headers = new Headers(init?.headers ?? request?.headers);
    headers.set(keyHeader, shownKeys());
    return plain(input, { ...init, headers });
  };
  window.XMLHttpRequest = class extends XMLHttpRequest {
    override open(method: string, url: string | URL, async = true, user?: string | null, password?: string | null) {
      super.open(method, url, async, user, password);
      if (isAPI(url)) this.setRequestHeader(keyHeader, shownKeys());
    }
  };
}

/** Remembers the page, to come back to it from single sign-on. */
export const rememberPlace = () => sessionStorage.setItem(returnItem, location.pathname + location.search);

/** Takes out of the address what a sign-in link or single sign-on has put there. It returns the code of a refusal, if any. */
export function arrive() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  const refused = new URLSearchParams(location.search).get("refused");
  if (key === null && refused === null) return undefined;
  keepKey(key);
  history.replaceState(null, "", location.origin + (sessionStorage.getItem(returnItem) ?? "/"));
  sessionStorage.removeItem(returnItem);
  return refused ?? undefined;
}

export const announceSignOut = () => localStorage.setItem(signOutItem, String(Date.now()));

/** Calls back when another tab has signed in or out. */
export function onSessionChange(listener: () => void) {
  addEventListener("storage", ({ key }) => {
    if (key === keysItem || key === signOutItem) listener();
  });
}
