// A text area with line numbers, which marks the lines that have errors.

import { h } from "../dom.js";

/** A syntax error names its line only in its message. */
export function lineOf(fault, text) {
  const lines = text.trimEnd().split("\n").length;
  const named = fault.field ? null : /\bline (\d+)/.exec(fault.message)?.[1];
  const line = fault.line ?? named ?? (text.trim() && lines === 1 ? 1 : null);
  return line && Math.min(Number(line), lines);
}

export const describe = (fault) => [fault.field, fault.message].filter(Boolean).join(": ");

export function editor(text, faults, onEdit) {
  const messages = Map.groupBy(faults, (fault) => lineOf(fault, text));
  const rows = text.split("\n").map((line, index) => {
    const here = messages.get(index + 1);
    return h("div.row", { class: here && "wrong" },
      h("span.number", index + 1), h("span.ghost", line), here && h("span.why", here.map(describe).join(" · ")));
  });
  return h("div.editor",
    h("div.rows", { "aria-hidden": "true" }, rows),
    h("textarea", {
      value: text, oninput: (event) => onEdit(event.target.value), onkeydown,
      wrap: "off", spellcheck: "false", autocapitalize: "off", autocomplete: "off",
      "aria-label": "Spec", "aria-invalid": String(faults.length > 0), "aria-describedby": "verdict",
    }));
}

/** Enter keeps the indentation, and Ctrl-Enter submits. Tab leaves the editor, as anywhere. */
function onkeydown(event) {
  const { target } = event;
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (event.ctrlKey || event.metaKey) return target.form.requestSubmit();
  const line = target.value.slice(0, target.selectionStart).split("\n").at(-1);
  const indent = /^ */.exec(line)[0] + (/^[^#]*:$/.test(line) ? "  " : "");
  document.execCommand("insertText", false, `\n${indent}`); // the only way to keep undo
}

export function selectLine(area, line) {
  const lines = area.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + lines[line - 1].length);
  area.previousSibling.children[line - 1].scrollIntoView({ block: "nearest" });
}
