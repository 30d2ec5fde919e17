"""`trajsim.plot_window`: one window, with several predictors' futures side by side."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
import torch
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from trajsim._util.errors import InputError, check_count
from trajsim._util.trees import take_rows, to_numpy
from trajsim.config import registry
from trajsim.config.options import PredictorLike
from trajsim.datatypes.arrays import Array
from trajsim.forecasting.benchmarks import UNITS
from trajsim.forecasting.checks import checked_forecast
from trajsim.forecasting.loading import load_predictor
from trajsim.forecasting.survey import CPU, site_for
from trajsim.forecasting.window_dataset import WindowDataset
from trajsim.viewer.figure import COLOURS, STYLES, draw_outlines

MOST_PREDICTORS, COLUMNS = 9, 3
PATTERNS = 3  # drawn along each best sample
OTHER_AGENTS = "0.7"
MARKS: dict[str, dict[str, Any]] = {
    "pattern": {"linewidth": 0.8, "marker": ".", "markersize": 3},
    "sub-goal": {"linestyle": "", "marker": "D", "markersize": 4, "markerfacecolor": "white"},
    "entrance": {"linestyle": "", "marker": "o", "markerfacecolor": "none", "markersize": 8},
}


def plot_window(
    windows: WindowDataset, index: int, predictors: Sequence[PredictorLike] = ("joint",)
) -> Figure:
    """Plot one window from above, with a panel for each predictor.

    The futures of the five agents that go farthest are drawn, darker if likelier, with the patterns
    and sub-goals of models that have them.

    Args:
        windows: From `trajsim.windows`.
        index: Which of them.
        predictors: Names, checkpoints, Predictors or functions.

    Returns:
        A Matplotlib figure, to show or to `savefig`.
    """
    check_count("window", index, least=0, most=len(windows) - 1)
    predictors = predictors if isinstance(predictors, list | tuple) else [predictors]
    check_count("the number of predictors", len(predictors), most=MOST_PREDICTORS)
    batch, task = windows.cut.batch(torch.tensor([index])), windows.task
    window = take_rows(to_numpy(batch), 0)
    recording = windows.cut.recordings[window.recording]
    now = window.history.position[:, -1]
    reach = (np.linalg.norm(window.future - now[:, None], axis=-1) * window.scored).max(1)
    shown = [agent for agent in np.argsort(-reach)[: len(COLOURS)] if window.scored[agent].any()]

    columns = min(len(predictors), COLUMNS)
    rows = math.ceil(len(predictors) / columns)
    figure = Figure(figsize=(max(5.5 * columns, 8), 5.5 * rows + 0.8), layout="compressed")
    legend, first = dict(STYLES), None
    for place, given in enumerate(predictors):
        if (model := load_predictor(given, task, CPU)) is None:
            raise InputError("name a predictor to plot; `none` makes no forecasts")
        history = batch.history._replace(
            site=site_for(model, windows.recordings, task, [recording]),
            true_future=batch.future if model.looks_ahead else None,
        )
        with torch.no_grad():
            made = checked_forecast(model, history, task.horizon.future, task.samples)
        made = take_rows(to_numpy(made._replace(own_weight=made.weight_by_agent)), 0)
        axes = figure.add_subplot(rows, columns, place + 1, sharex=first, sharey=first)
        first = first or axes
        error = _draw_agents(axes, window, made, shown) / UNITS[windows.benchmark.unit]
        title = f"{registry.label(given)}{' (looks ahead)' * model.looks_ahead}"
        title += f": agent best ADE {error:.2f} {windows.benchmark.unit}"
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
        if made.patterns is not None:
            legend |= {name: MARKS[name] for name in ("pattern", "sub-goal")}
        if made.newcomers is not None:
            x, y, *_ = made.newcomers.position[made.newcomers.rate > 0].T
            axes.add_artist(Line2D(x, y, color="0.3", **MARKS["entrance"]))  # this widens no view
            legend["entrance"] = MARKS["entrance"]
    for axes in figure.axes if windows.layouts else ():
        draw_outlines(axes, [shapely.boundary(windows.layouts[recording.layout].free)])
    handles = [Line2D([], [], color="0.3", label=name, **style) for name, style in legend.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=7, frameon=False, fontsize=9)
    name = f"{task.name}, {windows.split} window {index}: {recording.name}"
    figure.suptitle(name, fontsize=11, parse_math=False)
    return figure


def _draw_agents(axes: Any, window: Any, made: Any, shown: list[int]) -> float:
    """Draw every track, and the futures of those `shown`. Gives their best ADE in metres."""

    def line(points: Array, colour: str, **style: Any) -> None:
        axes.plot(*points.T[:2], color=colour, **style)

    history, colours, errors = window.history, dict(zip(shown, COLOURS, strict=False)), []
    for agent, now in enumerate(history.position[:, -1]):
        colour, known = colours.get(agent, OTHER_AGENTS), window.known[agent]
        line(history.position[agent, history.seen[agent]], colour, **STYLES["history"])
        line(np.vstack([now, window.future[agent, known]]), colour, **STYLES["truth"])
        line(now[None], colour, marker="o", markersize=5)
        if agent not in colours:
            continue
        futures, weight = made.position[:, agent], made.own_weight[:, agent]
        error = np.linalg.norm(futures - window.future[agent], axis=-1)[:, known].mean(1)
        errors.append(error[best := error.argmin()])
        for number, future in enumerate(futures):
            faint = STYLES["other samples"] | {"alpha": 0.3 + 0.7 * weight[number] / weight.max()}
            style = STYLES["best sample"] if number == best else faint
            line(np.vstack([now, future]), colour, **style)
        if made.patterns is not None:
            for pattern in made.patterns[best, agent, :: math.ceil(len(known) / PATTERNS)]:
                line(pattern, colour, **MARKS["pattern"])
                line(pattern[-1:], colour, **MARKS["sub-goal"])
    return float(np.mean(errors)) if errors else math.nan
