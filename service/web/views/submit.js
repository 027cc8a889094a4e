// Writing a spec or a sweep, from an example or another run. The controller checks it as it is typed.

import { go, here, link } from "../address.js";
import { ApiError, get, getText, maySubmit, post, session } from "../api.js";
import { h } from "../dom.js";
import { plural, sentence } from "../format.js";
import { heading } from "../parts/blocks.js";
import { ask } from "../parts/dialogs.js";
import { drafts } from "../parts/drafts.js";
import { describe, editor, lineOf, selectLine } from "../parts/editor.js";
import { empty, notice } from "../parts/notices.js";

const TYPING_MS = 400;
const SOURCES = { clone: "A copy of run", winner: "The winner of sweep", dataset: "A run on dataset", example: "The example" };
const GROUPS = { "": "Tuned for a task", agents: "One for each agent", sweeps: "Sweeps" };

function sourceOf(query) {
  const kind = Object.keys(SOURCES).find((name) => query[name]);
  return kind ? `${kind} ${query[kind]}` : "example cartpole";
}

const partsOf = (source) => source.split(/ (.*)/s, 2);

export function submit(screen) {
  let examples, source, original, text, checked, typing, failure, attemptKey;
  let [isSending, isDiscarded] = [false, false];

  async function startFrom([kind, name]) {
    if (kind === "clone") return getText(`experiments/${encodeURIComponent(name)}/spec`, { form: "clone" });
    if (kind === "winner") return getText(`sweeps/${encodeURIComponent(name)}/spec`);
    if (kind === "dataset") return `data:\n  offline: ${JSON.stringify(name)}\nstop:\n  updates: 10000\n`;
    const example = examples.find((x) => x.name === name);
    if (!example) throw new ApiError(404, { detail: `there is no example named ${name}` });
    return example.text;
  }

  /** A draft opens even if its source has been deleted. */
  async function open(wanted) {
    const draft = drafts.read(wanted);
    const fresh = draft === null ? await startFrom(partsOf(wanted)) : null;
    if (wanted !== sourceOf(here().query)) return;
    [source, original, text, checked, failure, attemptKey] = [wanted, fresh, draft ?? fresh, null, null, null];
    isDiscarded = false;
    reporting(check);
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
    if (edited === original) drafts.discard(source);
    else drafts.keep(source, edited);
    show(edited);
  }

  function show(edited) {
    [text, failure, attemptKey] = [edited, null, null];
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
      const sentSource = source;
      const { kind, errors, text: body } = await check();
      if (errors.length) return jumpTo(errors[0]);
      const { id } = await post(`${kind}s`, { body, headers });
      if (drafts.read(sentSource) === body) drafts.discard(sentSource);
      go(`${kind}s/${id}`);
    });
    isSending = false;
    screen.redraw();
  }

  function jumpTo(fault) {
    selectLine(document.querySelector("textarea"), lineOf(fault, text) ?? 1);
  }

  async function discard() {
    if (!(await ask({ title: "Discard your changes?", text: "This cannot be undone.", yes: "Discard", no: "Keep them", isDangerous: true }))) return;
    drafts.discard(source);
    isDiscarded = true;
    screen.update();
  }

  function otherDrafts() {
    const others = drafts.sources().filter((other) => other !== source).map(partsOf);
    const item = ([kind, name]) => h("li", h("a", { href: link("submit", { [kind]: name }) }, `${SOURCES[kind]} ${name}`));
    return others.length > 0 && notice("info", h("b", "Your other drafts"), h("ul", others.map(item)));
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

  function exampleMenu() {
    const groups = Map.groupBy(examples, ({ name }) => GROUPS[name.split("/").slice(0, -1).join()] ?? "Others");
    const [kind, name] = partsOf(source);
    const onchange = ({ target }) => go("submit", { example: target.value });
    return h("select", { "aria-label": "Example", value: kind === "example" ? name : "", onchange },
      h("option", { value: "", disabled: true }, "Choose an example"),
      [...groups].map(([label, some]) => h("optgroup", { label }, some.map(({ name }) => h("option", { value: name }, name)))));
  }

  return {
    async load(query) {
      if (!maySubmit()) return query;
      examples ??= (await get("examples")).items;
      if (isDiscarded || source !== sourceOf(query)) await open(sourceOf(query));
      return query;
    },
    /** Follows another tab's edits of the same draft, so that the next key does not undo them. */
    onStorage() {
      const draft = source && session.me ? drafts.read(source) : null;
      if (draft !== null && draft !== text) show(draft);
    },
    title: () => "New run",
    render(query) {
      if (!maySubmit()) return empty("Viewers cannot submit", `${session.me.name} is a viewer's token. Ask an admin for a member's.`);
      const origin = query.clone ? ["A copy of the spec of ", h("a", { href: link(`experiments/${encodeURIComponent(query.clone)}`) }, query.clone)]
        : query.winner ? "The winning spec of a sweep" : "An experiment or a sweep, in YAML or JSON";
      const discardButton = text !== original && h("button", { type: "button", onclick: discard }, "Discard changes");
      return [
        heading({ title: "New run", facts: [origin] }),
        h("form.split", { onsubmit },
          h("div.card", h("header", h("h2", "Spec"), h("div.actions", exampleMenu(), discardButton)), editor(text, checked?.errors ?? [], edit)),
          h("div.stack.aside",
            h("div", { id: "verdict", role: "status" }, verdict()),
            h("button.primary", { "aria-disabled": String(isSending) }, isSending ? "Submitting…" : checked?.kind === "sweep" ? "Submit the sweep" : "Submit"),
            h("p.muted", "A spec needs only ", h("code", "env"), " and ", h("code", "stop"), ". Without ", h("code", "agent"), ", one is chosen to suit the environment. The ",
              h("a", { href: link("fields"), target: "_blank" }, "reference"), " describes every field."),
            otherDrafts())),
      ];
    },
  };
}
