// The form that uploads a dataset. The controller reads the file, and says what is wrong with it.

import { go } from "../address.js";
import { maySubmit, upload } from "../api.js";
import { h } from "../dom.js";
import { percent, sentence } from "../format.js";
import { field, heading, meter } from "../parts/blocks.js";
import { toast } from "../parts/dialogs.js";
import { empty, notice } from "../parts/notices.js";

const ARRAY_FILES = /\.(npz|hdf5|h5|zip)$/i;
const TEXT_FILES = /\.(csv|tsv|txt)$/i;
const COLUMNS = [
  ["observation", "Observation", "What was seen. Separate several columns with commas.", true],
  ["action", "Action", "What was then done.", true],
  ["reward", "Reward", "What that earned.", true],
  ["episode", "Episode", "Optional. Tells episodes apart."],
  ["time", "Time", "Optional. Orders the rows."],
  ["terminated", "Terminated", "Optional. True where an episode ended for good."],
];

export function uploadDataset(screen) {
  let file, firstLine, sent, failure;

  async function choose({ target }) {
    [file, firstLine, failure] = [target.files[0], null, null];
    if (file && TEXT_FILES.test(file.name)) [firstLine] = (await file.slice(0, 1000).text()).trim().split(/[\r\n]/);
    screen.redraw();
  }

  async function onsubmit(event) {
    event.preventDefault();
    const form = event.target;
    const query = Object.fromEntries(new FormData(form));
    query.name = query.name.trim() || defaultName();
    query.labels = query.labels?.split("\n").map((line) => line.trim());
    const show = (share) => {
      sent = share;
      screen.redraw();
    };
    failure = null;
    show(0);
    try {
      const { id, name } = await upload("datasets", query, file, show);
      toast(`Uploaded ${name}.`);
      if (form.isConnected) go(`datasets/${id}`);
    } catch (error) {
      failure = error;
      if (!form.isConnected) toast(sentence(error.message), "error");
    }
    show(null);
  }

  const defaultName = () => file?.name.replace(/(?<=.)\.\w+$/, "").slice(0, 128);
  const isWrong = (name) => failure?.faults?.some((fault) => fault.field === name) && "true";
  const choice = (name, options) => h("select", { name }, [["", "As the cells show"], ...options].map(([value, text]) => h("option", { value }, text)));

  function tableFields() {
    const input = ([name, label, hint, required]) =>
      field(label, h("input", { name, required, autocapitalize: "off", spellcheck: "false", "aria-invalid": isWrong(name) }), hint);
    return h("fieldset",
      h("legend", "Name the table's columns"),
      firstLine && h("p.muted", "Its first line is ", h("code", firstLine)),
      h("div.fields", COLUMNS.map(input)),
      h("details", h("summary", "How cells are read"), h("div.fields",
        field("Decimal mark", choice("decimal", [["point", "1234.5"], ["comma", "1234,5"]])),
        field("Order in dates", choice("date_order", [["dmy", "Day, month, year"], ["mdy", "Month, day, year"], ["ymd", "Year, month, day"]])),
        field("Longest gap", h("input", { name: "max_gap", type: "number", min: 0, step: "any" }), "A longer one ends an episode. In seconds for dates."),
        field("Labels", h("textarea", { name: "labels", rows: 2 }), "One on each line: COLUMN, or COLUMN=a,b,c to give their order."))));
  }

  return {
    load: async () => ({}),
    title: () => "Upload a dataset",
    render() {
      if (!maySubmit()) return empty("Viewers cannot upload", "Ask an admin for a member's token.");
      const isBusy = sent != null;
      return [
        heading({ title: "Upload a dataset", parent: "Datasets" }),
        h("form.card.form", { onsubmit },
          field("File", h("input", { type: "file", required: true, onchange: choose }), "A CSV, TSV or Parquet table, an .npz, an HDF5 file, or a zipped Minari dataset."),
          field("Name", h("input", { name: "name", maxlength: 128, placeholder: defaultName() }), "Specs refer to the dataset by it."),
          file && !ARRAY_FILES.test(file.name) && tableFields(),
          h("div", { role: "alert" }, failure && notice("error", sentence(failure.message))),
          isBusy && meter(sent, "Uploaded", "running"),
          h("div.actions", h("button.primary", { disabled: isBusy }, !isBusy ? "Upload" : sent < 1 ? `Sending, ${percent(sent)}` : "Checking the file…"))),
      ];
    },
  };
}
