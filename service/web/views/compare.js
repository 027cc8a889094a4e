// Several runs: their curves over each other, and the settings in which they differ.

import { link, linkWith } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { plural, setting } from "../format.js";
import { badge, card, heading, menu, table } from "../parts/blocks.js";
import { chart, swatch } from "../parts/chart.js";
import { chosenClock, clockSwitch, curve, curveLabel, curveNames } from "../parts/curves.js";
import { History } from "../parts/history.js";
import { empty, notice } from "../parts/notices.js";
import { scoreColumn } from "../parts/cells.js";
import { CLOCKS, isUnderWay, progressOf, scoreCurveOf, stateOf } from "../parts/runs.js";

export const MOST_COMPARED = 8; // as many as the chart has colours

export function compare() {
  const histories = new Map();
  const missing = new Set();

  async function loadOne(id) {
    if (missing.has(id)) return null;
    if (!histories.has(id)) histories.set(id, new History("metrics"));
    try {
      const run = await get(`experiments/${encodeURIComponent(id)}`);
      return { id, run, points: await histories.get(id).of(run) };
    } catch (error) {
      if (error.status !== 404) throw error;
      missing.add(id);
      return null;
    }
  }

  return {
    async load(query) {
      const ids = [...new Set(query.ids?.split(",").filter(Boolean))].slice(0, MOST_COMPARED);
      const found = (await Promise.all(ids.map(loadOne))).filter(Boolean);
      return { query, lost: ids.length - found.length, runs: found.map((one, color) => ({ ...one, color, label: labelOf(one.run, found) })) };
    },
    title: () => "Compare",
    isLive: ({ runs }) => runs.some(({ run }) => isUnderWay(run)),
    render: ({ query, runs, lost }) => [
      heading({ title: "Compare runs", parent: "Experiments" }),
      lost > 0 && notice("warning", `${plural(lost, "run")} of this address could not be found.`),
      runs.length
        ? [overlay(runs, query), results(runs), differences(runs)]
        : h("div.card", empty("Nothing to compare", "Tick two or more runs in the list.", h("a.button", { href: link("experiments") }, "Pick runs"))),
    ],
  };
}

function labelOf(run, all) {
  return all.filter((other) => other.run.name === run.name).length > 1 ? `${run.name} (${run.id.slice(0, 6)})` : run.name;
}

function overlay(runs, query) {
  const first = runs[0].run;
  const [name, clock] = [query.curve || scoreCurveOf(first), chosenClock(query, first)];
  const names = new Set([name, ...runs.flatMap(({ points }) => curveNames(points))].sort());
  const series = runs.map(({ points, label, color }) => curve(points, name, clock, { label, color }));
  const tools = [menu("Curve", "curve", name, [...names].map((x) => [x, curveLabel(x)])), clockSwitch(clock)];
  return card(curveLabel(name), chart(curveLabel(name), series, { label: CLOCKS[clock] }, "large"), tools);
}

function results(runs) {
  const without = (one) => linkWith({ ids: runs.filter((x) => x !== one).map((x) => x.id).join() });
  return h("div.card", table("Runs", [
    ["Run", ({ run, label, color }) => [swatch(color), h("a.name", { href: link(`experiments/${run.id}`) }, label)], "main"],
    ["State", ({ run }) => badge(stateOf(run)), "wide"],
    ["Progress", ({ run }) => progressOf(run).text, "wide"],
    scoreColumn(runs, ({ run }) => run),
    [h("span.unseen", "Remove"), (one) => h("a.quiet", { href: without(one), "aria-label": `Remove ${one.label}` }, "Remove"), "number"],
  ], runs));
}

function differences(runs) {
  const specs = runs.map(({ run }) => new Map(flattened({ ...run.spec, name: null })));
  const paths = [...new Set(specs.flatMap((spec) => [...spec.keys()]))];
  const differing = paths.filter((path) => new Set(specs.map((spec) => JSON.stringify(spec.get(path)))).size > 1);
  // What only some agents have comes after what all have.
  const isShared = (path) => specs.every((spec) => spec.has(path));
  differing.sort((a, b) => isShared(b) - isShared(a));
  const columns = runs.map(({ label, color }, index) => [[swatch(color), label], (path) => setting(specs[index].get(path)), "value"]);
  return card("What differs in their specs", differing.length
    ? table("Differences", [["Setting", (path) => h("code", path.split(/(?<=[._])/).map((part) => [part, h("wbr")])), "path"], ...columns], differing)
    : h("p.body.muted", "Nothing: their settings are the same."));
}

/** Pairs of a dotted path and a value. A list counts as one value, and null as none. */
function flattened(value, path = "") {
  if (value === null) return [];
  if (typeof value !== "object" || Array.isArray(value)) return [[path, value]];
  return Object.entries(value).flatMap(([key, inner]) => flattened(inner, path ? `${path}.${key}` : key));
}
