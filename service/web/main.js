// Signs in, draws the top bar, and opens the view that the address names.

import { here, link, linkWith } from "./address.js";
import { ApiError, maySubmit, session } from "./api.js";
import { h, patch } from "./dom.js";
import { ask, attempt } from "./parts/dialogs.js";
import { drafts } from "./parts/drafts.js";
import { icon } from "./parts/icons.js";
import { Screen, failure } from "./screen.js";
import { compare } from "./views/compare.js";
import { dataset, datasets } from "./views/datasets.js";
import { experiment } from "./views/experiment.js";
import { experiments } from "./views/experiments.js";
import { fields } from "./views/fields.js";
import { signIn } from "./views/sign-in.js";
import { submit } from "./views/submit.js";
import { sweep } from "./views/sweep.js";
import { sweeps } from "./views/sweeps.js";
import { uploadDataset } from "./views/upload.js";

const VIEWS = new Map(Object.entries({
  experiments, "experiments/": experiment, sweeps, "sweeps/": sweep, datasets, "datasets/": dataset,
  compare, submit, fields, upload: uploadDataset,
}));
const SECTIONS = { experiments: "Experiments", sweeps: "Sweeps", datasets: "Datasets" };
const main = document.getElementById("main");
let screen, shownPath;

function unknown() {
  return { load: () => Promise.reject(new ApiError(404, { detail: "there is no page at this address" })) };
}

function show(message) {
  const { path, section, id } = here();
  drawBar(section);
  if (session.me && screen && path === shownPath) return screen.update();
  const isNavigation = Boolean(screen);
  screen?.close();
  document.querySelector("dialog")?.close();
  [screen, shownPath] = [null, path];
  if (!session.me) return signIn(main, message, show);
  screen = new Screen(main, VIEWS.get(id ? `${section}/` : section) ?? unknown);
  if (isNavigation) main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function drawBar(current) {
  const { me } = session;
  const tabs = Object.entries(SECTIONS).map(([section, label]) =>
    h("a", { href: link(section), "aria-current": section === current && "page" }, label));
  patch(document.getElementById("bar"),
    me && h("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
    h("a.brand", { href: link("experiments") }, h("img", { src: "web/icon.svg", alt: "" }), "Replayforge"),
    me && h("nav", { "aria-label": "Sections" }, tabs),
    h("div.account",
      me && maySubmit() && h("a.button.primary", { href: link("submit") }, "New run"),
      me && h("span.who", { title: `${me.name}, ${me.role}` }, h("b", me.name), me.name !== me.role && ` ${me.role}`),
      iconButton("theme", "Switch between light and dark", switchTheme),
      me && iconButton("exit", "Sign out", () => attempt(signOut))));
}

function iconButton(name, label, onclick) {
  return h("button.plain", { onclick, "aria-label": label, title: label }, icon(name));
}

/** Leaves nothing of the user's in the browser. */
async function signOut() {
  const question = { title: "Sign out?", text: "This discards the specs that you have not submitted.", yes: "Discard and sign out", isDangerous: true };
  if (drafts.sources().length && !(await ask(question))) return;
  drafts.sources().forEach(drafts.discard);
  await session.close();
}

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("replayforge.theme", dataset.theme);
}

async function navigate() {
  const { ticket } = here().query;
  let message;
  try {
    if (!session.me) await session.restore();
    if (ticket) history.replaceState(null, "", linkWith({ ticket: null }));
    if (ticket && !session.me) await session.open(ticket);
  } catch (error) {
    if (!ticket || error.status !== 401) return patch(main, failure(error, navigate));
    message = "This link has been used, or has expired. Sign in with a token.";
  }
  show(message);
}

session.onEnd = show;
session.onSwitch = navigate;
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || screen?.onVisible());
addEventListener("storage", () => screen?.onStorage());
navigate();
