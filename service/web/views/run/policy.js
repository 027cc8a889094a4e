// The tab from which a run's policies are downloaded.

import { download, getPatiently } from "../../api.js";
import { h } from "../../dom.js";
import { count, number } from "../../format.js";
import { card, table } from "../../parts/blocks.js";
import { attempt, toast } from "../../parts/dialogs.js";
import { icon } from "../../parts/icons.js";
import { empty } from "../../parts/notices.js";
import { formatOf, returnLabel } from "../../parts/runs.js";

export const policy = {
  label: "Policy",
  async load(run) {
    const { items } = await getPatiently(`experiments/${run.id}/checkpoints`);
    return { policies: items.filter((item) => item.kind === "policy") };
  },
  render({ run, policies }) {
    if (!policies.length) return h("div.card", empty("No policy yet", "The first is saved at the run's first evaluation."));
    const button = ({ name }, format, label) => {
      const onclick = () => attempt(() => {
        if (format === "onnx") toast("Converting to ONNX, which takes some seconds.");
        return download(`experiments/${run.id}/policy`, { checkpoint: name, format }, `${run.id}-${name}.${format}`);
      });
      return h("button", { onclick, "aria-label": `Download the ${name} policy as ${label}` }, icon("download"), label);
    };
    const { metric } = run.spec.evaluation;
    const usage = `import replayforge\n\npolicy = replayforge.load_policy("${run.id}-best.zip")\naction, state = policy.act(observation)`;
    return [
      h("div.card", table("Policies", [
        ["Policy", (item) => h("b", item.name)],
        metric !== "return" && [metric, (item) => formatOf(metric)(item.score), "number"],
        [returnLabel(run), (item) => number(item.mean_return), metric === "return" ? "number" : "wide number"],
        ["Steps", (item) => count(item.env_steps), "wide number"],
        ["Updates", (item) => count(item.updates), "wide number"],
        ["Download", (item) => h("div.actions", button(item, "zip", "Zip"), button(item, "onnx", "ONNX")), "number"],
      ], policies)),
      card("Use it from Python", h("pre.code", usage)),
    ];
  },
};
