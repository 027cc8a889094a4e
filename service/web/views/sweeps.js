import { link } from "../address.js";
import { maySubmit } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, heading, meter, time } from "../parts/blocks.js";
import { UNDER_WAY, listing, loadList, ownerLink } from "../parts/listing.js";
import { empty } from "../parts/notices.js";
import { formatOf, isUnderWay } from "../parts/runs.js";

export function sweepProgress({ states, planned }) {
  const ended = Object.entries(states).filter(([state]) => ![...UNDER_WAY, "suspended"].includes(state));
  const done = ended.reduce((sum, [, runs]) => sum + runs, 0);
  return { share: planned ? done / planned : 0, text: `${count(done)} of ${count(planned)} runs` };
}

export const stateCounts = ({ states }) => Object.entries(states).map(([state, runs]) => `${runs} ${state}`).join(", ");

const COLUMNS = [
  ["Name", (sweep) => [h("a.name", { href: link(`sweeps/${sweep.id}`) }, sweep.name), h("small", stateCounts(sweep))], "main"],
  ["State", (sweep) => badge(sweep.state)],
  ["Progress", (sweep) => [meter(sweepProgress(sweep).share, "Progress", sweep.state), h("small", sweepProgress(sweep).text)], "wide"],
  ["Best score", ({ metric, best }) => [h("b", formatOf(metric)(best)), best != null && h("small", metric)], "number"],
  ["Owner", (sweep) => ownerLink("sweeps", sweep.owner), "wide"],
  ["Created", (sweep) => time(sweep.created_at), "wide"],
];

export function sweeps() {
  return {
    load: (query) => loadList("sweeps", query),
    title: () => "Sweeps",
    isLive: ({ items }) => items.some(isUnderWay),
    render: (page) => [
      heading({ title: "Sweeps" }),
      listing(page, COLUMNS, empty("No sweeps yet", "A sweep tries several settings of one spec, and ranks them.",
        maySubmit() && h("a.button.primary", { href: link("submit", { example: "sweeps/n_step" }) }, "Start from an example"))),
    ],
  };
}
