// One run: its state and counters, above tabs that each load only what they show.

import { link } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, words } from "../format.js";
import { badge, heading, meter, stat, tabs, time } from "../parts/blocks.js";
import { History } from "../parts/history.js";
import { ownerLink } from "../parts/listing.js";
import { notice } from "../parts/notices.js";
import { formatOf, isUnderWay, progressOf, scoreOf, stateOf, taskOf } from "../parts/runs.js";
import { actions } from "./run/actions.js";
import { curves } from "./run/curves.js";
import { events, warnings } from "./run/events.js";
import { logs } from "./run/logs.js";
import { overview } from "./run/overview.js";
import { policy } from "./run/policy.js";
import { spec } from "./run/spec.js";
import { workers } from "./run/workers.js";

const TABS = { overview, curves, events, logs, workers, spec, policy };

export function experiment(screen) {
  const histories = { points: new History("metrics"), events: new History("events") };
  let id = screen.id; // which may be a name, at first

  return {
    async load(query) {
      const run = await get(`experiments/${id}`);
      id = run.id;
      const tab = Object.hasOwn(TABS, query.tab) ? query.tab : "overview";
      const [events, loaded] = await Promise.all([histories.events.of(run), TABS[tab].load?.(run, query, histories)]);
      return { run, query, tab, events, ...loaded };
    },
    title: ({ run }) => run.name,
    isLive: ({ run }) => isUnderWay(run),
    render(data) {
      const { run, tab } = data;
      const sweep = run.sweep && h("a", { href: link(`sweeps/${run.sweep}`) }, "part of a sweep");
      const facts = [h("code", run.id), `${run.spec.agent.type} on ${taskOf(run)}`, ["by ", ownerLink("experiments", run.owner)], time(run.created_at), sweep];
      return [
        heading({ title: run.name, parent: "Experiments", badge: badge(stateOf(run)), facts, actions: actions(run, screen) }),
        h("div.notices", reason(run), warnings(run, data.events)),
        counters(run),
        tabs("Parts of the run", "tab", tab, Object.keys(TABS).map((name) => [name, TABS[name].label])),
        h("div.stack", { "data-key": tab }, TABS[tab].render(data)),
      ];
    },
  };
}

function reason(run) {
  if (!run.message) return null;
  const isFailure = run.state === "failed";
  const more = isFailure && run.workers.length > 0 && h("a", { href: link(`experiments/${run.id}`, { tab: "logs" }) }, "Read the logs");
  return notice(isFailure ? "error" : "info", isFailure && h("b", `Failed: ${words(run.reason ?? "")}. `), run.message, " ", more);
}

function counters(run) {
  const { progress, device } = run;
  const { share, text, left } = progressOf(run);
  const score = scoreOf(run);
  const hardware = device && `on ${device.count > 1 ? `${device.count} × ` : ""}${device.name ?? device.kind.toUpperCase()}`;
  const scoreNote = score.value == null ? "not scored yet" : score.isFinal ? "the best policy, scored afresh" : "of the evaluations so far";
  return h("dl.card.stats",
    stat(`${score.isFinal ? "Final" : "Best"} ${score.metric}`, formatOf(score.metric)(score.value),
      [scoreNote, run.spec.evaluation.direction === "min" && "; lower is better"]),
    stat("Progress", text, meter(share ?? 0, "Progress", run.state)),
    stat("Updates", count(progress.updates), hardware),
    !run.spec.data.offline && stat("Episodes", count(progress.episodes), `${count(progress.replay_size)} steps in replay`),
    stat("Running time", duration(progress.seconds), left));
}
