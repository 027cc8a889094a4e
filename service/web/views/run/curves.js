// The tab with every curve of a run.

import { download } from "../../api.js";
import { h } from "../../dom.js";
import { number } from "../../format.js";
import { card } from "../../parts/blocks.js";
import { chart } from "../../parts/chart.js";
import { chosenClock, clockSwitch, curve, curveLabel, curveNames } from "../../parts/curves.js";
import { attempt } from "../../parts/dialogs.js";
import { icon } from "../../parts/icons.js";
import { empty } from "../../parts/notices.js";
import { CLOCKS } from "../../parts/runs.js";

const GROUPS = [
  ["Results", /^(eval_|info_)|_return$/],
  ["Speed", /^(waiting_|policy_(lag|age)|outside_update)|_per_second$/],
  ["Replay", /^(replay_|priority|dropped_|samples_)/],
  ["Learning", /./],
];
const ORDER = ["Results", "Learning", "Replay", "Speed"];

export function smallCharts(points, names, clock) {
  return h("div.charts", names.map((name) => {
    const series = curve(points, name, clock, { color: 1 });
    const latest = h("span.muted", number(series.points.at(-1)?.[1]));
    return card(curveLabel(name), chart(curveLabel(name), [series], { label: CLOCKS[clock] }), latest);
  }));
}

export const curves = {
  label: "Curves",
  load: async (run, query, histories) => ({ points: await histories.points.of(run) }),
  render({ run, query, points }) {
    if (!points.length) return h("div.card", empty("No curves yet", "They begin when the learner does."));
    const clock = chosenClock(query, run);
    const groups = Map.groupBy(curveNames(points), (name) => GROUPS.find(([, pattern]) => pattern.test(name))[0]);
    const save = () => attempt(() => download(`experiments/${run.id}/metrics.csv`, {}, `${run.id}.csv`));
    return [
      h("div.toolbar", clockSwitch(clock), h("button", { onclick: save }, icon("download"), "CSV")),
      ORDER.filter((title) => groups.has(title)).map((title) => [h("h2", title), smallCharts(points, groups.get(title), clock)]),
    ];
  },
};
