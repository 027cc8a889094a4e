// Keeps one view on the screen and up to date, and shows its loading and error states.
//
// A view is a function of the screen. It returns `load(query)`, which fetches; `render(data)`;
// `title(data)`; and `isLive(data)`, if its data can change from second to second.

import { here, link } from "./address.js";
import { h, keepingFocus, patch } from "./dom.js";
import { sentence } from "./format.js";
import { empty, notice } from "./parts/notices.js";

const LIVE_MS = 1500;
const CALM_MS = 10_000;

export class Screen {
  #root; #view; #data; #error; #timer; #loads;
  #turn = 0;
  #isClosed = false;
  #isDeleting = false;

  constructor(root, makeView) {
    this.#root = root;
    this.id = here().id;
    this.#view = makeView(this);
    root.replaceChildren();
    this.redraw();
    this.refresh();
  }

  close() {
    this.#isClosed = true;
    this.#root.ariaBusy = null;
    clearTimeout(this.#timer);
  }

  /** For a change that the user waits for: dims the view if it takes a while. */
  update() {
    this.#root.ariaBusy = "true";
    this.refresh();
  }

  /** Loads nothing once `remove` has begun to delete the view's subject, or it would be "not found". */
  async deleting(remove) {
    this.#isDeleting = true;
    await this.#loads;
    try {
      await remove();
    } catch (error) {
      this.#isDeleting = false;
      this.refresh();
      throw error;
    }
  }

  async refresh() {
    if (this.#isClosed || this.#isDeleting) return;
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    const started = performance.now();
    const load = Promise.allSettled([this.#view.load(here().query)]);
    this.#loads = Promise.all([this.#loads, load]).then(() => {});
    const [outcome] = await load;
    if (turn !== this.#turn || this.#isClosed) return;
    this.#root.ariaBusy = null;
    this.#error = outcome.reason;
    const isFinal = [403, 404, 409, 422].includes(this.#error?.status);
    if (!this.#error || isFinal) this.#data = outcome.value;
    this.redraw();
    if (isFinal || !(this.#view.isLive || this.#error)) return;
    const pause = this.#error || this.#view.isLive(this.#data) ? LIVE_MS : CALM_MS;
    // A slow controller is asked less often, and a hidden tab not at all.
    const wait = Math.max(pause, Math.min(4 * (performance.now() - started), this.#error ? CALM_MS : 4 * CALM_MS));
    this.#timer = setTimeout(() => document.hidden || this.refresh(), wait);
  }

  onVisible() {
    if (this.#view.isLive) this.refresh();
  }

  /** Another tab has changed what the browser stores. */
  onStorage() {
    this.#view.onStorage?.();
  }

  redraw() {
    if (!this.#isClosed) keepingFocus(this.#root, () => this.#draw());
  }

  #draw() {
    const [data, error] = [this.#data, this.#error];
    document.title = [data && this.#view.title(data), "Replayforge"].filter(Boolean).join(" · ");
    if (!data) return patch(this.#root, error ? failure(error, () => this.refresh()) : loading());
    const stale = error && notice("error", `${sentence(error.message)} Trying again; what you see may be out of date.`);
    patch(this.#root, h("div.stale", { role: "alert" }, stale), h("div.view", this.#view.render(data)));
  }
}

function loading() {
  const bars = [1, 2, 3, 4, 5].map(() => h("div"));
  return h("div.loading", { role: "progressbar", "aria-label": "Loading", "data-key": "loading" }, bars);
}

export function failure(error, retry) {
  if (error.status === 404 || error.status === 422) {
    const back = h("a.button", { href: link("experiments") }, "See all experiments");
    return empty(error.status === 404 ? "Not found" : "This address is not valid", sentence(error.message), back);
  }
  return empty("This could not be loaded", sentence(error.message), h("button", { onclick: retry }, "Try again"));
}
