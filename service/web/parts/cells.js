// A run's score, as the tables show it.

import { h } from "../dom.js";
import { scoreOf } from "./runs.js";

export function scoreCell(run) {
  const { value, text, metric, isFinal } = scoreOf(run);
  return [h("b", text), value != null && h("small", isFinal ? metric : `${metric} so far`)];
}
