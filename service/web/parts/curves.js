// From a run's points to the series of a chart.

import { tabs } from "./blocks.js";
import { CLOCKS, clockOf } from "./runs.js";

const LABELS = new Map(Object.entries({
  eval_return: "Evaluation return",
  train_return: "Training return",
  estimated_return: "Estimated return",
  logged_return: "Logged return",
  eval_success_rate: "Success rate",
}));

export const curveLabel = (name) => LABELS.get(name) ?? name;
export const chosenClock = (query, run) => (Object.hasOwn(CLOCKS, query.x) ? query.x : clockOf(run));
export const clockSwitch = (clock) => tabs("Horizontal axis", "x", clock, Object.entries(CLOCKS), "switch");

export function curveNames(points) {
  const names = new Set();
  for (const point of points) for (const name in point.values) names.add(name);
  return [...names].sort();
}

export function curve(points, name, clock, options) {
  const measured = points.filter((point) => Number.isFinite(point.values[name]));
  const pairs = measured.map((point) => [point[clock], point.values[name]]).sort((a, b) => a[0] - b[0]);
  return { label: curveLabel(name), points: pairs, color: 0, kind: "line", ...options };
}
