// Questions before an action, and messages after one.

import { h } from "../dom.js";
import { sentence } from "../format.js";

export function toast(message, level = "info") {
  const element = h("div.toast", { class: level, onclick: () => element.remove() }, message);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), level === "error" ? 20_000 : 4000);
}

/** Runs an action of the user's, and tells them if it fails. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(sentence(error.message), "error");
  }
}

/** Gives the values of the dialog's inputs, or null if it was dismissed. */
export function ask({ title, text, fields, yes, no = "Not now", isDangerous }) {
  return new Promise((resolve) => {
    const form = h("form", { method: "dialog" },
      h("h2", { id: "question" }, title), h("p", text), fields,
      h("div.actions",
        h("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, no),
        h("button", { class: isDangerous ? "danger" : "primary", value: "yes" }, yes)));
    const dialog = h("dialog", { "aria-labelledby": "question" }, form);
    dialog.onclose = () => {
      resolve(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
      dialog.remove();
    };
    document.body.append(dialog);
    dialog.showModal();
  });
}
