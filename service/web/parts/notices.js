// What the page says in place of data, or beside it.

import { h } from "../dom.js";
import { icon } from "./icons.js";

/** `level` is info, good, warning or error. */
export const notice = (level, ...content) => h("div.notice", { class: level }, content);

export function empty(title, text, ...actions) {
  return h("div.empty", icon("curve"), h("h2", title), h("p", text), h("div.actions", actions));
}
