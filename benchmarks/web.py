"""Times the web page in Chromium on a large installation: `python -m benchmarks.web`."""

import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from harness.programs import debian_programs
from replayforge.api_schema.spec import ExperimentSpec
from replayforge.api_schema.status import CurvePoint, Role, State
from replayforge.protocol.messages import WorkerId
from replayforge.service.api.server import serving
from replayforge.service.backends.worker_files import WorkerFiles
from replayforge.service.controller import idle_context
from replayforge.service.lifecycle.records import Record
from replayforge.service.settings import Settings
from replayforge.service.store import tables
from replayforge.service.store.database import open_database
from replayforge.service.store.rows import experiment_row

EXPERIMENTS, TRAINING_POINTS, EVALUATIONS, REPEATS = 10_000, 1000, 10_000, 3
SPEC = {"env": {"id": "CartPole-v1"}, "agent": {"type": "dqn"}, "stop": {"env_steps": 10**7}}


def fill(settings: Settings) -> str:
    """Returns the id of the oldest run, which has long curves and three full logs."""
    spec, rows = ExperimentSpec.model_validate(SPEC), []
    for index in range(EXPERIMENTS):
        named = spec.model_copy(update={"name": f"run-{index:05}"})
        record = Record(spec=named, owner=f"team-{index % 7}", state=State.SUCCEEDED)
        rows.append(dict(experiment_row(record), submitted_digest=""))
    run, points = rows[0]["id"], []
    training = ["train_return", "loss", "value", *(f"curve_{index}" for index in range(22))]
    for names, count in ((training, TRAINING_POINTS), (["eval_return"], EVALUATIONS)):
        for index in range(count):
            place = dict.fromkeys(("env_steps", "updates"), index * 10**7 // count)
            point = CurvePoint(**place, values=dict.fromkeys(names, index * 37 % 101 / 7))
            row = {"experiment_id": run, "is_score": names != training}
            points.append(row | place | {"document": point.model_dump_json()})
    with open_database(settings).begin() as connection:
        connection.execute(tables.experiments.insert(), rows)
        connection.execute(tables.points.insert(), points)
    files, lines = WorkerFiles(settings.data_dir), (b"x" * 99 + b"\n") * 10_000
    for role in (Role.ACTOR, Role.LEARNER, Role.EVALUATOR):
        files.begin_log(worker := WorkerId(run, role, 0, 1))
        for _ in range(30):
            files.append(worker, lines, settings.max_log_bytes)
    return run


def seconds_to_show(page: Page, view: str, selector: str) -> float:
    """From a click elsewhere in the page until the frame that shows the view has been drawn."""
    page.evaluate("location.hash = '#/upload'")
    page.wait_for_selector(".form")
    started = time.perf_counter()
    page.evaluate(
        """async ([view, selector]) => {
            location.hash = `#/${view}`;
            do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
            await new Promise(requestAnimationFrame);
        }""",
        [view, selector],
    )
    return time.perf_counter() - started


def main() -> None:
    [chromium] = debian_programs("chromium")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run = fill(settings := Settings(data_dir=Path(folder)))
        views = {
            "The list": ("experiments", "a.name"),
            "A search that only the oldest run matches": ("experiments?search=-00000", "a.name"),
            "One owner's, in one state": ("experiments?owner=team-3&state=succeeded", "a.name"),
            "A run's overview": (f"experiments/{run}", ".series"),
            "All 26 of its curves": (f"experiments/{run}?tab=curves", ".series"),
            "Its logs": (f"experiments/{run}?tab=logs", "log-text"),
        }
        with idle_context(settings) as context, serving(context, "token") as url:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            page.goto(url)
            page.get_by_label("Token").fill("token")
            page.keyboard.press("Enter")
            page.wait_for_selector("a.name")
            for name, view in views.items():
                seconds = statistics.median(seconds_to_show(page, *view) for _ in range(REPEATS))
                print(f"| {name} | {seconds:.2f} s |")


if __name__ == "__main__":
    main()
