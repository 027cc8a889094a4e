// The list of experiments, from which runs are picked to compare.

import { link } from "../address.js";
import { maySubmit } from "../api.js";
import { h } from "../dom.js";
import { words } from "../format.js";
import { badge, heading, meter, time } from "../parts/blocks.js";
import { scoreColumn } from "../parts/cells.js";
import { listing, loadList, ownerLink } from "../parts/listing.js";
import { empty } from "../parts/notices.js";
import { isUnderWay, progressOf, stateOf, taskOf } from "../parts/runs.js";
import { MOST_COMPARED } from "./compare.js";

const picked = new Set(); // outlives searches and pages

export function experiments(screen) {
  function checkbox(run) {
    const checked = picked.has(run.id);
    const onchange = () => {
      if (!picked.delete(run.id)) picked.add(run.id);
      screen.redraw();
    };
    const disabled = !checked && picked.size >= MOST_COMPARED;
    return h("input", { type: "checkbox", checked, disabled, onchange, "aria-label": `Compare ${run.name}` });
  }

  const columns = (runs) => [
    [h("span.unseen", "Compare"), checkbox, "pick"],
    ["Name", (run) => [h("a.name", { href: link(`experiments/${run.id}`) }, run.name), details(run)], "main"],
    ["State", (run) => [badge(stateOf(run)), h("small.wide", { title: run.message }, remark(run))]],
    ["Progress", progressCell, "wide"],
    scoreColumn(runs),
    ["Owner", (run) => ownerLink("experiments", run.owner), "wide"],
    ["Created", (run) => time(run.created_at), "wide"],
  ];

  function tray() {
    const clear = () => {
      picked.clear();
      screen.redraw();
    };
    return h("div.tray",
      h("span", picked.size > 1 ? `${picked.size} of up to ${MOST_COMPARED} runs` : "Pick another run"),
      h("button", { onclick: clear }, "Clear"),
      picked.size > 1 && h("a.button.primary", { href: link("compare", { ids: [...picked].join() }) }, "Compare"));
  }

  return {
    load: (query) => loadList("experiments", query),
    title: () => "Experiments",
    isLive: ({ items }) => items.some(isUnderWay),
    render: (page) => [
      heading({ title: "Experiments" }),
      listing(page, columns(page.items), empty("No experiments yet",
        ["They appear here as soon as someone submits one, here or with ", h("code", "replayforge run spec.yaml"), "."],
        maySubmit() && h("a.button.primary", { href: link("submit") }, "Start from an example"))),
      picked.size > 0 && tray(),
    ],
  };
}

/** A phone has no room for the columns of progress and owner. */
function details(run) {
  return [h("small.wide", `${run.spec.agent.type} · ${taskOf(run)}`), h("small.narrow", `${run.owner} · ${progressOf(run).text}`)];
}

function remark(run) {
  if (run.summary && run.summary.verdict !== "unknown") return words(run.summary.verdict);
  return run.reason && run.reason !== stateOf(run) ? words(run.reason) : "";
}

function progressCell(run) {
  const { share, text } = progressOf(run);
  return [meter(share ?? 0, "Progress", run.state), h("small", text)];
}
