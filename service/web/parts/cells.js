// A run's score, as the tables show it.

import { h } from "../dom.js";
import { tellingApart } from "../format.js";
import { formatOf, scoreOf } from "./runs.js";

/** The column for a table of these runs. `runOf` takes the run from a row. */
export function scoreColumn(rows, runOf = (row) => row) {
  const byMetric = Map.groupBy(rows.map((row) => scoreOf(runOf(row))), (score) => score.metric);
  const formats = new Map([...byMetric].map(([metric, scores]) => [metric, tellingApart(scores.map((x) => x.value), formatOf(metric))]));
  const cell = (row) => {
    const { value, metric, isFinal } = scoreOf(runOf(row));
    return [h("b", formats.get(metric)(value)), value != null && h("small", isFinal ? metric : `${metric} so far`)];
  };
  return ["Score", cell, "number"];
}
