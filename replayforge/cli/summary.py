"""Lays out a finished run's policies and baselines as a table."""

import json
import textwrap
from typing import Any

from replayforge.api_schema.sections.evaluation import INFO_PREFIX

Document = dict[str, Any]
Cell = str | float
_MAX_ACTION_WIDTH = 30


def table(summary: Document, is_offline: bool) -> tuple[list[str], list[list[Cell]]]:
    """The headings and the rows. The run's metric is the first column of numbers."""
    cells = {label: _cells(result) for label, result in _labelled(summary, is_offline).items()}
    columns = dict.fromkeys([summary["metric"], *(name for row in cells.values() for name in row)])
    rows = [[label, *(row.get(name, "-") for name in columns)] for label, row in cells.items()]
    count = summary["best"]["episodes"]
    episodes = "EPISODE" if count == 1 else f"{count} EPISODES"
    return [f"ON THE SAME {episodes}", *map(heading, columns)], rows


def heading(metric: str) -> str:
    """A user's key keeps its case, which may be that of a unit."""
    return metric if metric.startswith(INFO_PREFIX) else metric.upper()


def _labelled(summary: Document, is_offline: bool) -> dict[str, Document]:
    clock, unit = ("updates", "update") if is_offline else ("env_steps", "step")
    action = json.loads(json.dumps(summary["constant_action"]), parse_float=_rounded)
    shown = textwrap.shorten(json.dumps(action, ensure_ascii=False), _MAX_ACTION_WIDTH)
    names = {
        "best": "best policy",
        "last": "last policy",
        "random": "random play",
        "constant": f"always {shown}",
        "logged": "as logged",
    }
    results = {}
    for key, name in names.items():
        if result := summary.get(key):
            if result[clock] is not None:
                name += f", {unit} {result[clock]:,}"
            if result["episodes"] < summary["best"]["episodes"]:
                name += f" (first {result['episodes']} only)"
            results[name] = result
    return results


def _cells(result: Document) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"return": result["mean_return"]}
    if result["success_rate"] is not None:
        cells["success"] = f"{result['success_rate']:.0%}"
    return cells | {INFO_PREFIX + key: value for key, value in result["info"].items()}


def _rounded(text: str) -> float:
    return float(f"{float(text):.4g}")
