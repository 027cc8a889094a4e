import { link } from "../../address.js";
import { h } from "../../dom.js";
import { bytes } from "../../format.js";
import { badge, table } from "../../parts/blocks.js";
import { empty } from "../../parts/notices.js";

const nameOf = (worker) => `${worker.role}-${worker.index}`;

export const workers = {
  label: "Workers",
  render({ run }) {
    if (!run.workers.length) return h("div.card", empty("No workers", "A run gets its workers when it leaves the queue."));
    const { memory, device } = run;
    const logOf = (worker) => link(`experiments/${run.id}`, { tab: "logs", worker: nameOf(worker) });
    return [
      h("div.card", table("Workers", [
        ["Worker", (worker) => h("a.name", { href: logOf(worker), title: "Read its log" }, nameOf(worker))],
        ["State", (worker) => badge(worker.state)],
        ["Waits for", (worker) => worker.waiting_for],
        ["Restarts", (worker) => worker.restarts, "number"],
        ["Process or Pod", (worker) => worker.pod ?? worker.pid, "wide number"],
      ], run.workers, nameOf)),
      memory && h("p.muted", `Memory at its peak, as estimated: ${bytes(memory.learner_bytes)} for each learner, ${bytes(memory.actor_bytes)} for each actor, and ${bytes(memory.redis_bytes)} in Redis.`),
      device?.message && h("p.muted", device.message),
    ];
  },
};
