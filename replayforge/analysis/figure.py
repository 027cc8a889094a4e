"""Draws one curve of several groups of runs, each as a line with a band over its seeds."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from replayforge.analysis.curve_files import Curves
from replayforge.analysis.statistics import bootstrap_interval, interquartile_mean
from replayforge.api_schema.status import State

_MAX_POINTS = 300
_X_LABELS = {"env_steps": "Environment steps", "updates": "Updates", "seconds": "Running time (s)"}
_Y_LABELS = {
    "eval_return": "Evaluation return",
    "train_return": "Training return",
    "estimated_return": "Estimated return",
}
_STYLE = {
    "text.parse_math": False,  # a $ in a name must not start math mode
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


def draw(
    lines: Sequence[tuple[str, Sequence[Curves]]], curve: str, clock: str | None, output: Path
) -> None:
    all_runs = [run for _, runs in lines for run in runs]
    known = {name for run in all_runs for point in run.points for name in point.values}
    if curve not in known:
        choices = f"choose from {', '.join(sorted(known))}" if known else "try again later"
        raise ValueError(f"the curve {curve!r} has no points; {choices}")
    is_offline = any(run.experiment.spec.data.offline for run in all_runs)
    clock = clock or ("updates" if is_offline else "env_steps")
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(7, 4 + 0.2 * len(lines)), dpi=130, layout="constrained")
        axes, handles, labels, has_bands = figure.subplots(), [], [], False
        for name, runs in lines:
            xs, columns = aligned(runs, curve, clock)
            if not columns:
                continue
            marker = "o" if len(xs) < 3 else ""
            handles += axes.plot(xs, list(map(interquartile_mean, columns)), marker=marker)
            if (seeds := max(map(len, columns))) > 1:
                low, high = np.transpose(list(map(bootstrap_interval, columns)))
                axes.fill_between(xs, low, high, color=handles[-1].get_color(), alpha=0.2, lw=0)
                has_bands = True
            labels.append(textwrap.fill(name + f" ({seeds} seeds)" * (seeds > 1), 80))
        axes.set(xlabel=_X_LABELS[clock], ylabel=_Y_LABELS.get(curve, curve), xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        environments = dict.fromkeys(run.experiment.spec.env.source for run in all_runs)
        axes.set_title(textwrap.shorten(", ".join(environments), 40), loc="left")
        if has_bands:
            note = "interquartile mean, 95% bootstrap interval"
            axes.set_title(note, loc="right", fontsize="small", color="dimgray")
        figure.legend(handles, labels, loc="outside lower left", frameon=False, fontsize="small")
        figure.savefig(output)


def aligned(runs: Sequence[Curves], curve: str, clock: str) -> tuple[np.ndarray, list[list[float]]]:
    """Interpolates runs onto shared x values. Returns the x values, and the runs' values at each.

    A run that has succeeded keeps its last value. Otherwise runs that met their target early
    would drop out, and the line would show only the slow runs.
    """
    series = [
        (np.transpose(pairs), run.experiment.state == State.SUCCEEDED)
        for run in runs
        if (
            pairs := [(getattr(p, clock), p.values[curve]) for p in run.points if curve in p.values]
        )
    ]
    if not series:
        return np.empty(0), []
    xs = np.unique(np.concatenate([x for (x, _), _ in series]))
    xs = xs[np.unique(np.linspace(0, len(xs) - 1, _MAX_POINTS).round().astype(int))]
    rows = [
        np.interp(xs, x, y, left=np.nan, right=y[-1] if is_done else np.nan)
        for (x, y), is_done in series
    ]
    return xs, [column[~np.isnan(column)].tolist() for column in np.transpose(rows)]
