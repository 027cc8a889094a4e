// The end of each worker's output. The whole of it is a download.

import { download, getText } from "../../api.js";
import { h, patch } from "../../dom.js";
import { menu } from "../../parts/blocks.js";
import { attempt } from "../../parts/dialogs.js";
import { icon } from "../../parts/icons.js";
import { empty } from "../../parts/notices.js";

const TAIL_BYTES = 100_000;
const MOST_LINES = 2000;
const MOST_PANES = 12;
const END_PIXELS = 20;
const COLOR_CODES = /\x1b\[[\d;]*[A-Za-z]/g;

// Follows the end as lines arrive, but stands still while the reader has scrolled up or selected text.
customElements.define("log-text", class extends HTMLElement {
  #latest; #shown;

  set data(text) {
    this.#latest = text;
    if (this.isConnected) this.#follow();
  }

  connectedCallback() {
    this.onscroll = () => this.#follow();
    this.#show();
  }

  #follow() {
    const selection = getSelection();
    const isSelected = !selection.isCollapsed && selection.containsNode(this, true);
    const isPaused = isSelected || this.scrollHeight - this.scrollTop - this.clientHeight > END_PIXELS;
    this.toggleAttribute("data-paused", isPaused);
    if (!isPaused && this.#latest !== this.#shown) this.#show();
  }

  #show() {
    patch(this, (this.#shown = this.#latest));
    this.scrollTop = this.scrollHeight;
  }
});

export const logs = {
  label: "Logs",
  async load(run, { worker }) {
    const text = await getText(`experiments/${run.id}/logs`, { worker, tail_bytes: TAIL_BYTES });
    const lines = text.replace(COLOR_CODES, "").split("\n").filter(Boolean).map((line) => /^(.*?) \| (.*)/s.exec(line).slice(1));
    return { byWorker: Map.groupBy(lines, ([name]) => name) };
  },
  render({ run, query: { worker }, byWorker }) {
    const names = new Set([worker, "probe-0", ...run.workers.map((x) => `${x.role}-${x.index}`)].filter(Boolean));
    const save = () => attempt(() => download(`experiments/${run.id}/logs`, { worker }, `${run.id}.log`));
    const isActor = ([name]) => name.startsWith("actor");
    const shown = [...byWorker].sort((a, b) => isActor(a) - isActor(b) || a[0].localeCompare(b[0], "en", { numeric: true })).slice(0, MOST_PANES);
    const share = Math.ceil(MOST_LINES / shown.length);
    const pane = ([name, lines]) => h("section.card", { "data-key": name },
      h("header", h("h2", name), h("span.muted.paused", "Paused while you read")),
      h("log-text.code", {
        class: byWorker.size === 1 && "tall", tabindex: 0, role: "group", "aria-label": `Log of ${name}`,
        data: lines.slice(-share).map(([, text]) => text).join("\n"),
      }));
    return [
      h("div.toolbar",
        menu("Worker", "worker", worker, [["", "All workers"], ...[...names].map((name) => [name, name])]),
        h("span.muted.wide", "The latest lines of each worker"),
        h("button", { onclick: save }, icon("download"), "Whole log")),
      shown.length ? shown.map(pane) : h("div.card", empty("No output yet", "What the workers print appears here.")),
      byWorker.size > shown.length && h("p.muted", `The menu has ${byWorker.size - shown.length} more.`),
    ];
  },
};
