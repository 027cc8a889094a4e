// What an experiment's JSON means to a reader.

import { compact, duration, number, percent } from "../format.js";
import { UNDER_WAY } from "./listing.js";

export const CLOCKS = { env_steps: "steps", updates: "updates", seconds: "seconds" };

export const isUnderWay = (run) => UNDER_WAY.includes(run.state);
export const stateOf = (run) => (run.reason === "pruned" && !isUnderWay(run) ? "pruned" : run.state);
export const isEstimated = ({ spec: { env } }) => !(env.id || env.import || env.external);
export const clockOf = (run) => (run.spec.data.offline ? "updates" : "env_steps");
export const returnLabel = (run) => (isEstimated(run) ? "estimated return" : "return");
export const formatOf = (metric) => (metric === "success" ? percent : number);

export function taskOf({ spec: { env } }) {
  return env.id ?? env.import ?? (env.external ? "outside simulator" : "logs only");
}

/** The curve of the run's own metric. */
export function scoreCurveOf(run) {
  const { metric } = run.spec.evaluation;
  if (metric === "return") return isEstimated(run) ? "estimated_return" : "eval_return";
  return metric === "success" ? "eval_success_rate" : metric;
}

/** The best policy's score: on fresh episodes once the run has ended, and until then so far. */
export function scoreOf(run) {
  const { progress } = run;
  let { metric } = run.spec.evaluation;
  let [final, best] = [progress.final_return, progress.best_eval_return];
  if (metric.startsWith("info_")) {
    [final, best] = [progress.final_info[metric.slice(5)], progress.best_eval_info[metric.slice(5)]];
  } else if (metric === "success" && progress.final_success_rate != null) final = progress.final_success_rate;
  else metric = returnLabel(run);
  return { value: final ?? best, metric, isFinal: final != null };
}

/** The way to the nearest limit. A run that only a return can stop has no share. */
export function progressOf(run) {
  const { progress, spec: { stop } } = run;
  const limits = Object.keys(CLOCKS).filter((clock) => stop[clock]);
  const [clock = clockOf(run)] = limits.sort((a, b) => progress[b] / stop[b] - progress[a] / stop[a]);
  const share = stop[clock] ? progress[clock] / stop[clock] : null;
  const limit = stop[clock] ? ` of ${compact(stop[clock])}` : "";
  const isTimed = run.state === "running" && share > 0 && progress.updates > 0;
  const left = isTimed && duration((progress.seconds * Math.max(0, 1 - share)) / share);
  return {
    share: run.state === "succeeded" ? 1 : share,
    text: `${compact(Math.round(progress[clock]))}${limit} ${CLOCKS[clock]}`,
    left: left && `${stop.mean_return == null ? "about" : "at most"} ${left} left`,
  };
}
