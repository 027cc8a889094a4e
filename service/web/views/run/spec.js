import { download, getText } from "../../api.js";
import { h } from "../../dom.js";
import { tabs } from "../../parts/blocks.js";
import { attempt } from "../../parts/dialogs.js";
import { icon } from "../../parts/icons.js";

export const spec = {
  label: "Spec",
  async load(run, query) {
    const form = query.form === "resolved" || !run.submitted_spec ? "resolved" : "submitted";
    return { form, text: await getText(`experiments/${run.id}/spec`, { form }) };
  },
  render({ run, form, text }) {
    const forms = [run.submitted_spec && ["submitted", "As submitted"], ["resolved", "With every default"]].filter(Boolean);
    const save = () => attempt(() => download(`experiments/${run.id}/spec`, { form }, `${run.id}.yaml`));
    return [
      h("div.toolbar", tabs("Form of the spec", "form", form, forms, "switch"), h("button", { onclick: save }, icon("download"), "YAML")),
      h("pre.card.code", text.split("\n").slice(0, -1).map(highlighted)),
    ];
  },
};

function highlighted(line) {
  const [, key = "", rest] = /^([ -]*[\w.]+:(?= |$))?(.*)/s.exec(line);
  return [h("span.key", key), `${rest}\n`];
}
