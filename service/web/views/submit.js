// Writing a spec or a sweep, from an example or another run. The controller checks it as it is typed.

import { go, link, setQuery } from "../address.js";
import { get, getText, maySubmit, post, session } from "../api.js";
import { h } from "../dom.js";
import { plural, sentence } from "../format.js";
import { heading } from "../parts/blocks.js";
import { ask } from "../parts/dialogs.js";
import { describe, editor, lineOf, selectLine } from "../parts/editor.js";
import { empty, notice } from "../parts/notices.js";

const TYPING_MS = 400;
const DRAFT = "replayforge.draft"; // an edited spec outlives a reload, and a look at another view
const GROUPS = { "": "Tuned for a task", agents: "One for each agent", sweeps: "Sweeps" };

export function submit(screen) {
  let examples, source, original, text, checked, typing, failure, attemptKey;
  let isSending = false;

  async function startFrom(query) {
    if (query.clone) return getText(`experiments/${encodeURIComponent(query.clone)}/spec`);
    if (query.winner) return getText(`sweeps/${encodeURIComponent(query.winner)}/spec`);
    if (query.dataset) return `data:\n  offline: ${JSON.stringify(query.dataset)}\nstop:\n  updates: 10000\n`;
    return (examples.find((x) => x.name === (query.example ?? "cartpole")) ?? examples[0]).text;
  }

  async function check() {
    clearTimeout(typing);
    const sent = text;
    const result = await post("specs/check", { body: sent });
    if (sent === text) checked = { ...result, text };
    return { ...result, text: sent };
  }

  async function reporting(action) {
    try {
      await action();
    } catch (error) {
      if (error.faults?.length) checked = { ...checked, errors: error.faults, text };
      else failure = error.message;
    }
    screen.redraw();
  }

  function edit(edited) {
    [text, failure, attemptKey] = [edited, null, null];
    sessionStorage.setItem(DRAFT, JSON.stringify({ source, text }));
    clearTimeout(typing);
    typing = setTimeout(() => reporting(check), TYPING_MS);
    screen.redraw();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    [isSending, failure] = [true, null];
    // The same key on a second try, so that a lost reply cannot start two runs.
    const headers = { "Idempotency-Key": (attemptKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-")) };
    screen.redraw();
    await reporting(async () => {
      const { kind, errors, text: body } = await check();
      if (errors.length) return jumpTo(errors[0]);
      const { id } = await post(`${kind}s`, { body, headers });
      sessionStorage.removeItem(DRAFT);
      go(`${kind}s/${id}`);
    });
    isSending = false;
    screen.redraw();
  }

  function jumpTo(fault) {
    selectLine(document.querySelector("textarea"), lineOf(fault, text) ?? 1);
  }

  async function chooseExample({ target: { value } }) {
    const question = { title: "Discard your changes?", text: "The example replaces what you have written.", yes: "Discard", no: "Keep them", isDangerous: true };
    if (text === original || (await ask(question))) setQuery({ example: value, clone: null, winner: null, dataset: null });
    else screen.redraw();
  }

  function verdict() {
    if (failure) return notice("error", sentence(failure));
    if (!checked) return null;
    if (!checked.errors.length) return notice("good", `This ${checked.kind} is valid. Its environment is checked when it starts.`);
    const item = (fault) => {
      const line = lineOf(fault, text);
      return h("li", line && [h("button.link", { type: "button", onclick: () => jumpTo(fault) }, `Line ${line}`), " "], describe(fault));
    };
    return notice("error", h("b", plural(checked.errors.length, "error")), h("ul", checked.errors.map(item)));
  }

  function exampleMenu(query) {
    const groups = Map.groupBy(examples, ({ name }) => GROUPS[name.split("/").slice(0, -1).join()] ?? "Others");
    const value = query.clone || query.winner || query.dataset ? "" : (query.example ?? "cartpole");
    return h("select", { "aria-label": "Example", value, onchange: chooseExample },
      h("option", { value: "", disabled: true }, "Choose an example"),
      [...groups].map(([label, some]) => h("optgroup", { label }, some.map(({ name }) => h("option", { value: name }, name)))));
  }

  return {
    async load(query) {
      if (!maySubmit()) return query;
      examples ??= (await get("examples")).items;
      if (source !== JSON.stringify(query)) {
        original = await startFrom(query);
        source = JSON.stringify(query);
        const draft = JSON.parse(sessionStorage.getItem(DRAFT));
        [text, checked, failure, attemptKey] = [draft?.source === source ? draft.text : original, null, null, null];
        if (text === original) sessionStorage.removeItem(DRAFT);
        reporting(check);
      }
      return query;
    },
    title: () => "New run",
    render(query) {
      if (!maySubmit()) return empty("Viewers cannot submit", `${session.me.name} is a viewer's token. Ask an admin for a member's.`);
      const origin = query.clone ? ["A copy of the spec of ", h("a", { href: link(`experiments/${encodeURIComponent(query.clone)}`) }, query.clone)]
        : query.winner ? "The winning spec of a sweep" : "An experiment or a sweep, in YAML or JSON";
      return [
        heading({ title: "New run", facts: [origin] }),
        h("form.split", { onsubmit },
          h("div.card", h("header", h("h2", "Spec"), exampleMenu(query)), editor(text, checked?.errors ?? [], edit)),
          h("div.stack.aside",
            h("div", { id: "verdict", role: "status" }, verdict()),
            h("button.primary", { "aria-disabled": String(isSending) }, isSending ? "Submitting…" : checked?.kind === "sweep" ? "Submit the sweep" : "Submit"),
            h("p.muted", "A spec needs only ", h("code", "env"), " and ", h("code", "stop"), ". Without ", h("code", "agent"), ", one is chosen to suit the environment. The ",
              h("a", { href: "docs", target: "_blank" }, "API reference"), " describes every field."))),
      ];
    },
  };
}
