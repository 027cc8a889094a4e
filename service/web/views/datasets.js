// The list of datasets, and one dataset.

import { go, link } from "../address.js";
import { get, mayChange, maySubmit, remove } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, number, words } from "../format.js";
import { card, heading, stat, table, time } from "../parts/blocks.js";
import { ask, attempt, toast } from "../parts/dialogs.js";
import { listing, loadList, ownerLink } from "../parts/listing.js";
import { empty, notice } from "../parts/notices.js";

const COLUMNS = [
  ["Name", (data) => [h("a.name", { href: link(`datasets/${data.id}`) }, data.name), h("small", `${data.format} · ${bytes(data.stored_bytes)}`)], "main"],
  ["Steps", (data) => count(data.steps), "number"],
  ["Episodes", (data) => count(data.episodes), "wide number"],
  ["Mean return", (data) => number(data.returns?.mean), "number"],
  ["Owner", (data) => ownerLink("datasets", data.owner), "wide"],
  ["Created", (data) => time(data.created_at), "wide"],
];

export function datasets() {
  const upload = () => maySubmit() && h("a.button", { href: link("upload") }, "Upload a dataset");
  return {
    load: (query) => loadList("datasets", query),
    title: () => "Datasets",
    isLive: () => false,
    render: (page) => [
      heading({ title: "Datasets", actions: upload() }),
      listing(page, COLUMNS, empty("No datasets yet", "A table of what was seen, done and earned is enough to learn a policy from, with no simulator."), false),
    ],
  };
}

export function dataset(screen) {
  async function erase({ id, name }) {
    if (!(await ask({ title: `Delete ${name}?`, text: "This cannot be undone.", yes: "Delete the dataset", no: "Keep it", isDangerous: true }))) return;
    await screen.deleting(() => remove(`datasets/${id}`));
    toast(`Deleted ${name}.`);
    go("datasets");
  }

  return {
    load: () => get(`datasets/${screen.id}`),
    title: (data) => data.name,
    render(data) {
      const { returns } = data;
      const facts = [h("code", data.id), data.format, ["by ", ownerLink("datasets", data.owner)], time(data.created_at)];
      const actions = [
        maySubmit() && h("a.button", { href: link("submit", { dataset: data.id }) }, "Train on it"),
        mayChange(data) && h("button.risky", { onclick: () => attempt(() => erase(data)) }, "Delete"),
      ];
      const skipped = Object.entries(data.skipped_steps ?? {}).filter(([, steps]) => steps).map(([cause, steps]) => `${count(steps)} (${words(cause)})`);
      return [
        heading({ title: data.name, parent: "Datasets", facts, actions }),
        h("dl.card.stats",
          stat("Steps", count(data.steps), skipped.length > 0 && `left out: ${skipped.join(", ")}`),
          stat("Episodes", count(data.episodes)),
          stat("Mean return", number(returns?.mean), returns && `from ${number(returns.min)} to ${number(returns.max)}`),
          stat("Stored", bytes(data.stored_bytes))),
        data.table ? columns(data.table) : arrays(data.arrays),
        data.unused_arrays?.length > 0 && notice("info", `Not used: ${data.unused_arrays.join(", ")}.`),
      ];
    },
  };
}

function columns(summary) {
  const rows = ["observation", "action", "reward"].flatMap((role) => [summary[role]].flat().map((column) => ({ role, ...column })));
  return card("Columns", table("Columns", [
    ["Name", (column) => h("code", column.name)],
    ["Role", (column) => column.role],
    ["Values", (column) => column.labels?.join(", ") ?? `${number(column.low)} to ${number(column.high)}`, "prose"],
  ], rows));
}

function arrays(byName) {
  return card("Arrays", table("Arrays", [
    ["Name", ([name]) => h("code", name)],
    ["Shape", ([, array]) => array.shape.join(" × ")],
    ["Type", ([, array]) => array.dtype],
  ], Object.entries(byName)));
}
