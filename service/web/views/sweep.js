// One sweep, a grid or a search: its ranking, and its scores against each setting.

import { go, link } from "../address.js";
import { get, mayChange, maySubmit, post, remove } from "../api.js";
import { h } from "../dom.js";
import { count, setting, tellingApart } from "../format.js";
import { badge, card, heading, meter, stat, table, time } from "../parts/blocks.js";
import { ask, attempt, toast } from "../parts/dialogs.js";
import { ownerLink } from "../parts/listing.js";
import { notice } from "../parts/notices.js";
import { formatOf, isUnderWay } from "../parts/runs.js";
import { MOST_COMPARED } from "./compare.js";
import { settingCharts } from "./sweep-charts.js";
import { stateCounts, sweepProgress } from "./sweeps.js";

export function sweep(screen) {
  return {
    load: () => get(`sweeps/${screen.id}`),
    title: (data) => data.name,
    isLive: isUnderWay,
    render(data) {
      const { share, text } = sweepProgress(data);
      const facts = [h("code", data.id), data.search ? "search" : "grid", ["by ", ownerLink("sweeps", data.owner)], time(data.created_at)];
      return [
        heading({ title: data.name, parent: "Sweeps", badge: badge(data.state), facts, actions: actions(data, screen) }),
        data.search && notice(data.state === "failed" ? "error" : "info", data.search.message),
        h("dl.card.stats",
          stat(`Best ${data.metric}`, scoreFormat(data)(data.best), `${data.direction === "min" ? "lower" : "higher"} is better`),
          stat("Progress", text, meter(share, "Progress", data.state)),
          stat("Runs", count(data.experiments.length), stateCounts(data))),
        ranking(data),
        settingCharts(data),
        data.search && trials(data),
      ];
    },
  };
}

function actions(data, screen) {
  const path = `sweeps/${data.id}`;

  async function cancel() {
    const text = "Each of its runs that has not ended stops for good.";
    if (!(await ask({ title: `Cancel ${data.name}?`, text, yes: "Cancel the sweep", no: "Keep it", isDangerous: true }))) return;
    await post(`${path}/cancel`);
    toast("Cancelling the sweep.");
    screen.refresh();
  }

  async function erase() {
    const text = "This erases all of its runs, with their curves and policies. It cannot be undone.";
    if (!(await ask({ title: `Delete ${data.name}?`, text, yes: "Delete the sweep", no: "Keep it", isDangerous: true }))) return;
    await screen.deleting(() => remove(path));
    toast(`Deleted ${data.name}.`);
    go("sweeps");
  }

  const leaders = data.summary.length ? data.summary.map((row) => row.experiments[0]) : bestFirst(data).map((trial) => trial.experiment);
  const ids = leaders.filter(Boolean).slice(0, MOST_COMPARED);
  return [
    ids.length > 1 && h("a.button", { href: link("compare", { ids: ids.join() }) }, "Compare the best"),
    maySubmit() && data.best_spec && h("a.button", { href: link("submit", { winner: data.id }) }, "Clone the winner"),
    mayChange(data) && (isUnderWay(data) || data.state === "suspended") && h("button", { onclick: () => attempt(cancel) }, "Cancel"),
    mayChange(data) && h("button.risky", { onclick: () => attempt(erase) }, "Delete"),
  ];
}

/** A search's numbers have many digits, which only the spec needs. */
function settingColumns(rows, isRounded) {
  const isFraction = (value) => isRounded && typeof value === "number" && value % 1;
  return [...new Set(rows.flatMap((row) => Object.keys(row.values)))].map((path) => {
    const rounded = tellingApart(rows.map((row) => row.values[path]).filter(isFraction));
    const show = (value) => (isFraction(value) ? rounded(value) : setting(value));
    return [path, ({ values }) => (path in values ? show(values[path]) : "default"), "value"];
  });
}

const scoreFormat = ({ summary, metric }) => tellingApart(summary.map((row) => row.iqm), formatOf(metric));

/** In the order that the controller gives. */
function ranking(data) {
  const { summary, metric, search } = data;
  if (!summary.length) return card("Ranking", h("p.body.muted", "The best trials are trained again on fresh seeds, and then ranked here."));
  const score = scoreFormat(data);
  const runs = (row) => row.experiments.map((id, index) => [h("a", { href: link(`experiments/${id}`), title: id }, `#${index + 1}`), " "]);
  return card("Ranking", table("Ranking", [
    ["Rank", (row, index) => (row.iqm == null ? "–" : index + 1), "tight"],
    [metric, (row) => h("b", score(row.iqm)), "number tight"],
    ["95% interval", (row) => (row.low == null ? "–" : `${score(row.low)} to ${score(row.high)}`), "wide"],
    ...settingColumns(summary, search),
    ["Runs", (row) => [runs(row), h("small", `${row.scores.length} scored${row.failed ? `, ${row.failed} failed` : ""}`)]],
  ], summary), h("span.muted.wide", search ? "By fewest failures, then the interquartile mean over seeds" : "By the interquartile mean over seeds"));
}

/** Finished trials come before those whose score is only their best so far. */
function bestFirst({ search, direction }) {
  const rank = (trial) => (trial.score == null ? 2 : trial.state === "succeeded" ? 0 : 1);
  const sign = direction === "min" ? 1 : -1;
  return (search?.trials ?? []).toSorted((a, b) => rank(a) - rank(b) || sign * (a.score - b.score));
}

function trials(data) {
  const rows = bestFirst(data);
  const score = tellingApart(rows.map((trial) => trial.score), formatOf(data.metric));
  const name = (trial) => (trial.experiment ? h("a.name", { href: link(`experiments/${trial.experiment}`) }, `Trial ${trial.number}`) : `Trial ${trial.number}`);
  return rows.length > 0 && card("Trials", table("Trials", [
    ["Trial", name, "tight"],
    ["State", (trial) => [badge(trial.state), h("small.wide", { title: trial.message }, trial.message)]],
    [data.metric, (trial) => h(trial.state === "succeeded" ? "b" : "span.muted", score(trial.score)), "number"],
    ...settingColumns(rows, true),
    ["Steps", (trial) => count(trial.env_steps), "wide number"],
  ], rows, (trial) => `trial ${trial.number}`));
}
