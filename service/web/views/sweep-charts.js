// A sweep's scores against each of its settings.

import { h } from "../dom.js";
import { setting } from "../format.js";
import { card } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";

export function settingCharts(sweep) {
  const groups = sweep.search ? ofSearch(sweep.search) : ofGrid(sweep.summary);
  const all = groups.flatMap((group) => group.results);
  const paths = [...new Set(all.flatMap((result) => Object.keys(result.values)))];
  const cards = paths.map((path) => {
    const tried = (result) => path in result.values;
    const { axis, place } = axisFor(path, sweep.search?.space[path], all.filter(tried).map((result) => result.values[path]));
    const series = groups.map(({ results, ...style }) => {
      const scored = results.filter((result) => tried(result) && result.score != null);
      return { ...style, points: scored.map((result) => [place(result.values[path]), result.score, result.note]) };
    });
    return card(path, chart(`${sweep.metric} against ${path}`, series, axis));
  });
  return cards.length > 0 && [h("h2", "Score against each setting"), h("div.charts", cards)];
}

function ofSearch({ trials }) {
  const results = trials.map((trial) => ({ ...trial, note: `trial ${trial.number}, ${trial.state}` }));
  return [
    { label: "Unfinished: best so far", color: 1, kind: "rings", results: results.filter((x) => x.state !== "succeeded") },
    { label: "Finished", color: 0, kind: "dots", results: results.filter((x) => x.state === "succeeded") },
  ];
}

function ofGrid(summary) {
  const seeds = summary.flatMap(({ values, scores }) => (scores.length > 1 ? scores.map((score) => ({ values, score })) : []));
  const means = summary.map(({ values, iqm }, index) => ({ values, score: iqm, note: `rank ${index + 1}` }));
  return [
    { label: "One seed", color: 1, kind: "rings", results: seeds },
    { label: "Interquartile mean", color: 0, kind: "dots", results: means },
  ];
}

/** A range gets a scale. Listed values stand side by side, in order. */
function axisFor(path, range, values) {
  const label = path.split(".").at(-1);
  if (range && !range.choices) return { axis: { label, range: [range.low, range.high], isLog: range.log }, place: (value) => value };
  const inOrder = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : setting(a).localeCompare(setting(b), "en", { numeric: true }));
  const labels = [...new Set(values.toSorted(inOrder).map(setting))];
  return { axis: { label, labels }, place: (value) => labels.indexOf(setting(value)) };
}
