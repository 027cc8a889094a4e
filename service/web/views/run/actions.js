// The buttons that change a run. Only those that its state and the caller's rights allow appear.

import { go, link } from "../../address.js";
import { mayChange, maySubmit, post, remove } from "../../api.js";
import { h } from "../../dom.js";
import { field } from "../../parts/blocks.js";
import { ask, attempt, toast } from "../../parts/dialogs.js";
import { CLOCKS, isUnderWay } from "../../parts/runs.js";

export function actions(run, screen) {
  const path = `experiments/${run.id}`;

  async function request(action, message, body) {
    await post(`${path}/${action}`, { body: body && JSON.stringify(body) });
    toast(message);
    screen.refresh();
    setTimeout(() => screen.refresh(), 1000); // by when the controller has acted on it
  }

  async function cancel() {
    const text = "It stops for good, and cannot be resumed. Its curves and policies are kept.";
    if (await ask({ title: `Cancel ${run.name}?`, text, yes: "Cancel the run", no: "Keep it", isDangerous: true })) {
      await request("cancel", "Cancelling the run.");
    }
  }

  async function erase() {
    const text = "This erases its curves, logs, checkpoints and policies. It cannot be undone.";
    if (!(await ask({ title: `Delete ${run.name}?`, text, yes: "Delete the run", no: "Keep it", isDangerous: true }))) return;
    await screen.deleting(() => remove(path));
    toast(`Deleted ${run.name}.`);
    go("experiments");
  }

  async function extend() {
    const text = "The run goes on from its last checkpoint. These limits replace its earlier ones, and count from its start.";
    const answers = await ask({ title: "Train further", text, fields: [limitFields(run), targetField(run)], yes: "Resume" });
    if (!answers) return;
    const given = Object.entries(answers).filter(([, value]) => value);
    await request("resume", "Resuming the run.", { stop: Object.fromEntries(given.map(([name, value]) => [name, Number(value)])) });
  }

  const button = (label, action, kind) => h("button", { class: kind, "data-key": label, onclick: () => attempt(action) }, label);
  const isAtRest = ["suspended", "failed"].includes(run.state);
  const isMine = mayChange(run);
  return [
    isMine && isUnderWay(run) && button("Suspend", () => request("suspend", "Suspending the run, with a checkpoint.")),
    isMine && isAtRest && button("Resume", () => request("resume", "Resuming the run.")),
    isMine && run.state === "succeeded" && button("Train further", extend),
    maySubmit() && h("a.button", { href: link("submit", { clone: run.id }), "data-key": "Clone" }, "Clone"),
    isMine && (isUnderWay(run) || run.state === "suspended") && button("Cancel", cancel),
    isMine && button("Delete", erase, "risky"),
  ].filter(Boolean);
}

function limitFields({ spec: { stop, data }, progress }) {
  const clocks = Object.keys(CLOCKS).filter((clock) => stop[clock]);
  return (clocks.length ? clocks : [data.offline ? "updates" : "env_steps"]).map((name) => {
    const done = Math.ceil(progress[name]);
    const value = Math.ceil(Math.max(2 * done, stop[name] ?? 1));
    return field(`Stop after this many ${CLOCKS[name]}`, h("input", { type: "number", name, value, min: done + 1, required: true }));
  });
}

/** Keeps `stop.mean_return`, unless that ended the run and would at once do so again. */
function targetField({ spec: { stop }, progress }) {
  const target = stop.mean_return;
  if (target == null) return null;
  const endedEarly = Object.keys(CLOCKS).every((clock) => progress[clock] < (stop[clock] ?? Infinity));
  const isMet = endedEarly && progress.best_eval_return >= target;
  const input = h("input", { type: "number", name: "mean_return", step: "any", value: isMet ? "" : target });
  return field("Or at this mean return", input, `${isMet ? `It has reached ${target}. ` : ""}Leave it empty for no such limit.`);
}
