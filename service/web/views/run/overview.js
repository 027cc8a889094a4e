// The tab that says whether a run learns, and what holds it up.

import { h } from "../../dom.js";
import { count, percent, setting, tellingApart } from "../../format.js";
import { card, meter, table } from "../../parts/blocks.js";
import { chart } from "../../parts/chart.js";
import { chosenClock, clockSwitch, curve, curveLabel } from "../../parts/curves.js";
import { notice } from "../../parts/notices.js";
import { CLOCKS, formatOf, isUnderWay, returnLabel, scoreCurveOf } from "../../parts/runs.js";
import { smallCharts } from "./curves.js";

const RECENT_POINTS = 10;
const HELD_UP_SHARE = 0.3;
const COMPANIONS = { eval_return: "train_return", estimated_return: "logged_return" };
const WAITS = [
  ["waiting_for_actors_share", "The learner waits for actors", "To go faster, raise actors.envs or actors.count."],
  ["waiting_for_learner_share", "Actors wait for the learner", "The learner sets the pace. A GPU or a lower replay.samples_per_insert is faster."],
  ["waiting_for_evaluator_share", "The learner waits for the evaluator", "To go faster, lower evaluation.episodes or evaluate less often."],
];

export const overview = {
  label: "Overview",
  load: async (run, query, histories) => ({ points: await histories.points.of(run) }),
  render({ run, query, points }) {
    const clock = chosenClock(query, run);
    const name = scoreCurveOf(run);
    const beside = COMPANIONS[name] ? [curve(points, COMPANIONS[name], clock, { color: 1, kind: "faint" })] : [];
    const main = chart(curveLabel(name), [...beside, curve(points, name, clock)], { label: CLOCKS[clock] }, "large");
    const varies = (name) => new Set(points.map((point) => point.values[name]).filter(Number.isFinite)).size > 1;
    const vital = ["eval_return", "loss", "value", "epsilon", "entropy", "updates_per_second"];
    return [
      h("div.split", card(curveLabel(name), main, clockSwitch(clock)), h("div.stack", result(run), waits(run, points))),
      smallCharts(points, vital.filter((x) => x !== name && varies(x)).slice(0, 3), clock),
    ];
  },
};

function result(run) {
  const { summary, spec } = run;
  if (!summary) return null;
  const action = JSON.parse(JSON.stringify(summary.constant_action), (_, x) => (typeof x === "number" && x % 1 ? Number(x.toPrecision(4)) : x));
  const players = { best: "Best policy", last: "Last policy", random: "Random play", constant: `Always ${setting(action).slice(0, 30)}`, logged: "As logged" };
  const rows = Object.keys(players).filter((key) => summary[key]).map((key) => ({ label: players[key], ...summary[key] }));
  const note = (row) => {
    if (row.episodes < summary.best.episodes) return ` first ${row.episodes} only`;
    if (row.updates == null) return "";
    return spec.data.offline ? ` update ${count(row.updates)}` : ` step ${count(row.env_steps)}`;
  };
  const column = (metric, key) => {
    const format = tellingApart(rows.map((row) => row[key]), formatOf(metric));
    return [metric, (row) => format(row[key]), "number"];
  };
  const level = summary.cause || summary.verdict === "left_the_data" ? "warning" : ["learned", "estimated_better"].includes(summary.verdict) ? "good" : "info";
  return card("Did it learn?", [
    h("div.body", notice(level, summary.message)),
    table("Policies and baselines", [
      ["On the same episodes", (row) => [row.label, h("span.muted", note(row))]],
      summary.metric !== "return" && column(summary.metric, "value"),
      column(returnLabel(run), "mean_return"),
    ], rows),
  ]);
}

/** Shares of the time: lately while the run goes on, and of all of it afterwards. */
function waits(run, points) {
  const timed = points.filter((point) => WAITS.some(([name]) => name in point.values));
  const span = isUnderWay(run) ? timed.slice(-RECENT_POINTS - 1) : timed;
  const shares = WAITS.map(([name, label, advice]) => ({ label, advice, share: timeAverage(span, name) })).filter((x) => x.share != null);
  const [longest] = shares.toSorted((a, b) => b.share - a.share);
  const now = new Set(run.workers.filter((x) => x.waiting_for && x.role !== "evaluator").map((x) => `the ${x.role} waits for ${x.waiting_for}`));
  const advice = !longest ? "No waits have been measured." : longest.share > HELD_UP_SHARE ? longest.advice : "Nobody waits for long.";
  return card("Who waits for whom", h("div.body.waits",
    shares.map(({ label, share }) => h("div", h("span", label), h("b", percent(share)), meter(share, label))),
    h("p.muted", advice),
    now.size > 0 && h("p.muted", `Right now, ${[...now].join("; ")}.`)));
}

/** A value covers the time since the point before it. */
function timeAverage(points, name) {
  let [sum, total] = [0, 0];
  points.forEach((point, index) => {
    if (!(name in point.values)) return;
    const seconds = Math.max(1e-3, index ? point.seconds - points[index - 1].seconds : 0);
    [sum, total] = [sum + seconds * point.values[name], total + seconds];
  });
  return total ? sum / total : null;
}
