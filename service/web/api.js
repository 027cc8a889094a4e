// Calls the public API. Paths are relative, so that the page works below a proxy's prefix.

import { queryString } from "./address.js";

const KEY = `replayforge.key ${location.pathname}`;
const KEY_HEADER = "X-Replayforge-Key";
const READ_PATIENCE_MS = 15_000;
const LONG_PATIENCE_MS = 120_000;
let key = null; // this tab's own copy, so that it acts as the identity that it shows

export class ApiError extends Error {
  constructor(status, problem) {
    super(problem.detail ?? `the server answered with the status ${status}`);
    this.status = status;
    this.faults = problem.errors ?? [];
  }
}

const unreachable = () => new ApiError(0, { detail: "the controller does not answer" });

/** Who is signed in. Their session's key goes with every request; the browser adds the cookie. */
export const session = {
  me: null,
  onEnd() {},
  onSwitch() {},

  async restore() {
    const stored = (key = localStorage.getItem(KEY));
    try {
      const me = stored && (await get("me"));
      if (key === stored) this.me = me;
    } catch (error) {
      if (error.status !== 401) throw error;
    }
  },

  async open(token) {
    const { key: issued, ...me } = await post("session", { headers: { Authorization: `Bearer ${token}` } });
    localStorage.setItem(KEY, (key = issued));
    this.me = me;
  },

  async close() {
    // The cookie is useless without the key, so this signs out even if the controller is down.
    await remove("session").finally(() => forget());
  },
};

// Another tab has signed in or out.
addEventListener("storage", () => {
  if (localStorage.getItem(KEY) === key) return;
  forget();
  session.onSwitch();
});

export const maySubmit = () => session.me.role !== "viewer";
export const mayChange = (thing) =>
  session.me.role === "admin" || (maySubmit() && thing.owner === session.me.name);

function forget(why) {
  if (localStorage.getItem(KEY) === key) localStorage.removeItem(KEY);
  const wasSignedIn = session.me;
  session.me = key = null;
  if (wasSignedIn) session.onEnd(why);
}

function refusal(status, text, sentKey) {
  if (status === 401 && sentKey === key) forget("Your session has ended, or its token was revoked.");
  try {
    return new ApiError(status, JSON.parse(text));
  } catch {
    return new ApiError(status, {}); // a proxy's own error page
  }
}

async function send(method, path, { query, headers, ...rest } = {}) {
  const sentKey = key;
  const options = { method, headers: { [KEY_HEADER]: sentKey ?? "", ...headers }, ...rest };
  const reply = await fetch(`v1/${path}${queryString(query)}`, options).catch(() => {
    throw unreachable();
  });
  if (!reply.ok) throw refusal(reply.status, await reply.text(), sentKey);
  return reply;
}

/** The reply's text. Gives up once nothing has arrived for `patience`, so a slow link still works. */
async function exchange(method, path, options, patience = LONG_PATIENCE_MS) {
  const request = new AbortController();
  let timer;
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), patience);
  };
  try {
    wait();
    const { body } = await send(method, path, { ...options, signal: request.signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    for (let part; reader && !(part = await reader.read()).done; wait()) text += part.value;
    return text;
  } catch (error) {
    throw error instanceof ApiError ? error : unreachable();
  } finally {
    clearTimeout(timer);
  }
}

export const getText = (path, query) => exchange("GET", path, { query }, READ_PATIENCE_MS);
export const get = async (path, query) => JSON.parse(await getText(path, query));
/** For a reply that takes the controller long to prepare. */
export const getPatiently = async (path) => JSON.parse(await exchange("GET", path));
export const post = async (path, options) => JSON.parse(await exchange("POST", path, options));
export const remove = (path) => exchange("DELETE", path);

export async function download(path, query, fileName) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Posts a file. Unlike `fetch`, this tells the share that has been sent. */
export function upload(path, query, file, onProgress) {
  return new Promise((resolve, reject) => {
    const [request, sentKey] = [new XMLHttpRequest(), key];
    request.open("POST", `v1/${path}${queryString(query)}`);
    request.setRequestHeader(KEY_HEADER, sentKey);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(unreachable());
    request.onload = () => {
      if (request.status < 300) resolve(JSON.parse(request.responseText));
      else reject(refusal(request.status, request.responseText, sentKey));
    };
    request.send(file);
  });
}
