// Calls the public API. Paths are relative, so that the page works below a proxy's prefix.

import { queryString } from "./address.js";

const KEY = `replayforge.key ${location.pathname}`;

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

  async restore() {
    try {
      if (localStorage.getItem(KEY)) this.me = await get("me");
    } catch (error) {
      if (error.status !== 401) throw error;
    }
  },

  async open(token) {
    const headers = { Authorization: `Bearer ${token}` };
    const { key, ...me } = await (await send("POST", "session", { headers })).json();
    localStorage.setItem(KEY, key);
    this.me = me;
  },

  async close() {
    await send("DELETE", "session");
    sessionStorage.clear();
    forget();
  },
};

export const maySubmit = () => session.me.role !== "viewer";
export const mayChange = (thing) =>
  session.me.role === "admin" || (maySubmit() && thing.owner === session.me.name);

function forget(why) {
  localStorage.removeItem(KEY);
  const wasSignedIn = session.me;
  session.me = null;
  if (wasSignedIn) session.onEnd(why);
}

const keyHeader = () => ({ "X-Replayforge-Key": localStorage.getItem(KEY) ?? "" });

function refusal(status, text) {
  if (status === 401) forget("Your session has ended, or its token was revoked.");
  try {
    return new ApiError(status, JSON.parse(text));
  } catch {
    return new ApiError(status, {}); // a proxy's own error page
  }
}

export async function send(method, path, { query, body, headers } = {}) {
  const options = { method, body, headers: { ...keyHeader(), ...headers } };
  const reply = await fetch(`v1/${path}${queryString(query)}`, options).catch(() => {
    throw unreachable();
  });
  if (!reply.ok) throw refusal(reply.status, await reply.text());
  return reply;
}

export const get = async (path, query) => (await send("GET", path, { query })).json();
export const getText = async (path, query) => (await send("GET", path, { query })).text();
export const post = async (path, options) => (await send("POST", path, options)).json();

export async function download(path, query, fileName) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Posts a file. Unlike `fetch`, this tells the share that has been sent. */
export function upload(path, query, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `v1/${path}${queryString(query)}`);
    request.setRequestHeader(...Object.entries(keyHeader())[0]);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () => reject(unreachable());
    request.onload = () => {
      if (request.status < 300) resolve(JSON.parse(request.responseText));
      else reject(refusal(request.status, request.responseText));
    };
    request.send(file);
  });
}
