"""Draws learning curves: the median over seeds, in a band from the worst seed to the best."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

_COLUMNS = 4


class Panel(NamedTuple):
    title: str
    env_steps: np.ndarray  # [evaluations]
    returns: np.ndarray  # [seeds, evaluations]
    mark: float


def draw(panels: list[Panel], path: Path) -> None:
    rows = math.ceil(len(panels) / _COLUMNS)
    figure = Figure(figsize=(3.2 * _COLUMNS, 2.7 * rows), layout="constrained")
    for index, (title, env_steps, returns, mark) in enumerate(panels):
        axes = figure.add_subplot(rows, _COLUMNS, index + 1, xlim=(0, env_steps[-1]))
        axes.plot(env_steps, np.median(returns, axis=0), label="Median of the seeds")
        band = returns.min(axis=0), returns.max(axis=0)
        axes.fill_between(env_steps, *band, alpha=0.25, linewidth=0, label="Worst to best seed")
        axes.axhline(mark, color="0.3", linestyle="--", linewidth=1, label="Mark")
        axes.set_title(title, fontsize="medium")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Environment steps", fontsize="medium")
    figure.supylabel("Evaluation return", fontsize="medium")
    figure.savefig(path, dpi=90)
