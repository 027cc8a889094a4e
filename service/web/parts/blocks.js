// The small pieces that views are laid out with.

import { link, linkWith, setQuery } from "../address.js";
import { h } from "../dom.js";
import { ago, moment } from "../format.js";

export function heading({ title, parent, badge, facts = [], actions }) {
  return h("div.heading",
    h("div",
      parent && h("a.parent", { href: link(parent.toLowerCase()) }, `← ${parent}`),
      h("div.title", h("h1", title), badge),
      h("div.facts", facts.filter(Boolean).map((fact) => h("span", fact)))),
    h("div.actions", actions));
}

export function card(title, content, tools) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), h("div.actions", tools)), content);
}

export const badge = (state) => h("span.badge", { "data-state": state }, state);
export const time = (when) => h("time", { datetime: when, title: moment(when) }, ago(when));
export const stat = (label, value, note) => h("div.stat", h("dt", label), h("dd", value), h("dd.note", note));
export const field = (label, input, hint) => h("label.field", h("span", label), input, hint && h("small", hint));

export function meter(share, label, state) {
  const percent = Math.round(100 * Math.min(1, Math.max(0, share)));
  const options = { role: "meter", "aria-label": label, "aria-valuenow": percent, "data-state": state };
  return h("div.meter", options, h("div", { style: `width: ${percent}%` }));
}

/** A column is `[heading, cell, classes]`. The class `wide` hides it on a phone. */
export function table(label, columns, rows, keyOf) {
  const present = columns.filter(Boolean);
  const cells = (row, index) => present.map(([, cell, kind]) => h("td", { class: kind }, [cell(row, index)]));
  return h("div.scroller", { tabindex: 0, role: "group", "aria-label": `${label}, scrollable` },
    h("table", { "aria-label": label },
      h("thead", h("tr", present.map(([name, , kind]) => h("th", { class: kind, scope: "col" }, name)))),
      h("tbody", rows.map((row, index) => h("tr", { "data-key": keyOf?.(row) }, cells(row, index))))));
}

/** Links that each give the query's `name` a value. `options` holds `[value, label]` pairs. */
export function tabs(label, name, current, options, kind = "tabs") {
  const anchor = ([value, text]) =>
    h("a", { href: linkWith({ [name]: value }), "aria-current": value === current && "true" }, text);
  return h(`nav.${kind}`, { "aria-label": label }, options.map(anchor));
}

/** The same as a menu. Choosing goes back to a list's first page. */
export function menu(label, name, current, options) {
  const onchange = (event) => setQuery({ [name]: event.target.value, cursor: null });
  return h("select", { "aria-label": label, value: current ?? "", onchange },
    options.map(([value, text]) => h("option", { value }, text)));
}
