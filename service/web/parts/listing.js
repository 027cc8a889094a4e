// A list that the controller searches and pages, so that its length costs the page nothing.

import { link, linkWith, setQuery } from "../address.js";
import { get, session } from "../api.js";
import { h } from "../dom.js";
import { menu, table } from "./blocks.js";
import { empty } from "./notices.js";

const PAGE_SIZE = 50;
const TYPING_MS = 150;
export const UNDER_WAY = ["queued", "starting", "running", "stopping"];
const AT_REST = ["succeeded", "failed", "suspended", "cancelled"];
let typing;

export async function loadList(kind, query) {
  const { search, owner, cursor } = query;
  const state = query.state === "active" ? UNDER_WAY : query.state;
  return { kind, query, ...(await get(kind, { search: search?.trim(), owner, cursor, state, limit: PAGE_SIZE })) };
}

export const ownerLink = (kind, owner) => h("a.quiet", { href: link(kind, { owner }) }, owner);

export function listing({ kind, query, items, next_cursor }, columns, whenNone, hasStates = true) {
  const isFiltered = query.search || query.owner || query.state || query.cursor;
  if (!items.length && !isFiltered) return h("div.card", whenNone);
  const states = [["", "Any state"], ["active", "Under way"], ...["queued", "running", ...AT_REST].map((x) => [x, x[0].toUpperCase() + x.slice(1)])];
  const { name } = session.me;
  const onlyMine = (event) => setQuery({ owner: event.target.checked && name, cursor: null });
  return [
    h("div.filters", { role: "search" },
      textFilter("search", "Search by name or id", query),
      hasStates && menu("State", "state", query.state, states),
      textFilter("owner", "Owner", query, "owners"),
      h("datalist", { id: "owners" }, [...new Set(items.map((x) => x.owner))].map((x) => h("option", x))),
      h("label.check", h("input", { type: "checkbox", checked: query.owner === name, onchange: onlyMine }), "Mine")),
    h("div.card", items.length
      ? table(kind, columns, items, (item) => item.id)
      : empty("Nothing matches", `No ${kind} fit these filters.`, h("a.button", { href: link(kind) }, "Clear the filters"))),
    h("nav.pager", { "aria-label": "Pages" },
      query.cursor && h("a.button", { href: linkWith({ cursor: null }) }, "← Newest"),
      next_cursor && h("a.button", { href: linkWith({ cursor: next_cursor }), onclick: () => scrollTo(0, 0) }, "Older →")),
  ];
}

function textFilter(name, label, query, list) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    const apply = () => {
      const inputs = [...target.parentNode.querySelectorAll("[type=search]")];
      setQuery({ ...Object.fromEntries(inputs.map((x) => [x.name, x.value])), cursor: null });
    };
    typing = setTimeout(() => target.isConnected && apply(), TYPING_MS);
  };
  const value = query[name] ?? "";
  return h("input", { type: "search", name, list, value, oninput, maxlength: 200, placeholder: label, "aria-label": label });
}
