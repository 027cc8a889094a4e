// A run's events, and the warnings among them.

import { link } from "../../address.js";
import { h } from "../../dom.js";
import { count, moment, plural, words } from "../../format.js";
import { badge, table } from "../../parts/blocks.js";
import { empty, notice } from "../../parts/notices.js";

const MOST_EVENTS = 500;
const MOST_WARNINGS = 3;
const IN_SUMMARY = ["did_not_learn", "policy_collapsed"];

/** The latest warning of each kind. */
export function warnings(run, all) {
  const found = all.filter((event) => event.level === "warning" && !IN_SUMMARY.includes(event.reason));
  const kinds = [...Map.groupBy(found.toReversed(), (event) => event.reason).values()];
  const hidden = kinds.length - MOST_WARNINGS;
  return [
    kinds.slice(0, MOST_WARNINGS).map((same) =>
      notice("warning", h("b", "Warning. "), same[0].message, same.length > 1 && ` (${count(same.length)} times)`)),
    hidden > 0 && h("a", { href: link(`experiments/${run.id}`, { tab: "events" }) }, `${plural(hidden, "more warning")}`),
  ];
}

export const events = {
  label: "Events",
  render({ events: all }) {
    if (!all.length) return h("div.card", empty("No events yet", "What happens to the run, and why, is listed here."));
    return [
      h("div.card", table("Events", [
        ["Time", (event) => moment(event.time), "wide tight"],
        ["Level", (event) => badge(event.level), "tight"],
        ["Event", (event) => [event.message, h("small", words(event.reason)), h("small.narrow", moment(event.time))], "prose"],
      ], all.map((event, index) => ({ ...event, index })).slice(-MOST_EVENTS).reverse(), (event) => `event ${event.index}`)),
      all.length > MOST_EVENTS && h("p.muted", `The newest ${MOST_EVENTS} of ${count(all.length)} events.`),
    ];
  },
};
