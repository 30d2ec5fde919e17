"""A report's charts. Each takes the runs by their name, and gives a figure."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter

from trajsim._util.intervals import rate_interval
from trajsim.datatypes.layout import Layout
from trajsim.evaluation.runs.run import Run

OUTCOMES = {  # Okabe and Ito's colours
    "clean": "#009e73",
    "success": "#009e73",  # of a run that was scored with no rules of conduct
    "success, not clean": "#0072b2",
    "collision, at fault": "#d55e00",
    "collision, not at fault": "#e69f00",
    "out of bounds": "#cc79a7",
    "timeout": "#56b4e9",
    "error": "#333333",
}
MARKERS = {"collision, at fault": "o", "collision, not at fault": "^", "out of bounds": "x"}
WIDTH = 10.0  # inches
BINS = 5
MAPS = 3  # for each run

Runs = dict[str, Run]


def outcomes(runs: Runs) -> Figure:
    """A stacked bar for each run, of the share of episodes with each outcome."""
    figure = Figure(figsize=(WIDTH, 1.3 + 0.42 * len(runs)), layout="constrained")
    axes, left = figure.subplots(), np.zeros(len(runs))
    for kind, colour in OUTCOMES.items():
        share = np.array([(kind_of(run.episodes) == kind).mean() for run in runs.values()])
        if share.any():
            bars = axes.barh(
                range(len(runs)), share, left=left, color=colour, label=kind, height=0.7
            )
            labels = [f"{value:.0%}" * bool(value >= 0.035) for value in share]
            axes.bar_label(bars, labels, label_type="center", color="white", fontweight="bold")
        left += share
    axes.set_yticks(range(len(runs)), [name[:50] for name in runs], parse_math=False)
    axes.set(xlim=(0, 1), ylim=(len(runs) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def crashes(runs: Runs) -> Figure:
    """Maps for each run, of the robot's paths and where it collided or left the bounds."""
    layouts = next(iter(runs.values())).episodes["layout"].value_counts().index[:MAPS]
    shown = {}
    for (key, run), layout in product(runs.items(), layouts):
        episodes = run.episodes[run.episodes["layout"] == layout]
        if len(episodes):
            where = f" on {episodes['recording'].iloc[0]}" * (len(layouts) > 1)
            shown[key + where] = replace(run, episodes=episodes)
    figure, panels = _panels(shown, 4.4, len(layouts) if len(layouts) > 1 else None)
    for axes, run in panels:
        _draw_layout(axes, Layout.from_text(run.layouts[run.episodes["layout"].iloc[0]]))
        steps = run.steps[run.steps["episode"].isin(run.episodes["episode"])]
        paths = steps[["x", "y"]].mask(steps["step"] == 0)  # a gap between episodes
        axes.plot(*paths.to_numpy().T, color="0.35", lw=0.4, alpha=0.2, rasterized=True)
        ends = steps.groupby("episode", sort=False).last().loc[run.episodes["episode"]]
        for kind, marker in MARKERS.items():
            x, y = ends[(kind_of(run.episodes) == kind).to_numpy()][["x", "y"]].to_numpy().T
            axes.scatter(x, y, 22, OUTCOMES[kind], marker=marker, label=kind, zorder=3, alpha=0.85)
        axes.set(xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", adjustable="datalim")
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(MARKERS), frameon=False)
    return figure


def forecast_errors(runs: Runs) -> Figure | None:
    """The failure rate in each fifth of the episodes, sorted by their forecast error."""
    runs = {key: run for key, run in runs.items() if run.episodes["forecast_ade"].nunique() >= BINS}
    if not runs:
        return None
    figure, panels = _panels(runs, 3.2, sharey=True)
    for axes, run in panels:
        scored = run.episodes.dropna(subset="forecast_ade")
        fifth = pd.qcut(scored["forecast_ade"].rank(method="first"), BINS)
        for _, rows in scored.groupby(fifth, observed=True):
            failed, error = (rows["outcome"] != "success").to_numpy(), rows["forecast_ade"].median()
            if ends := rate_interval(failed, rows["stretch"].to_numpy()):
                axes.vlines(error, *ends, color="#0072b2", lw=2, alpha=0.5)
            axes.plot(error, failed.mean(), "o", color="#0072b2", clip_on=False)
        axes.set(xlabel="Median ADE of the likeliest future (m)", ylabel="Episodes failed")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.axes[0].set_ylim(bottom=0)
    return figure


def kind_of(episodes: pd.DataFrame) -> pd.Series:
    """The outcome, with collisions told apart by fault, and successes by conduct."""
    outcome = episodes["outcome"].str.replace("_", " ")
    if "clean" in episodes:
        outcome = outcome.replace("success", "success, not clean").mask(episodes["clean"], "clean")
    fault = np.where(episodes["at_fault"], ", at fault", ", not at fault")
    return outcome.where(outcome != "collision", outcome + fault)


def _panels(
    runs: Runs, height: float, columns: int | None = None, **options: Any
) -> tuple[Figure, Iterator[tuple[Any, Run]]]:
    columns = columns or (2 if len(runs) <= 4 else 3)
    rows = -(-len(runs) // columns)
    figure = Figure(figsize=(WIDTH, height * rows * 2 / columns + 0.4), layout="constrained")
    grid = figure.subplots(rows, min(columns, len(runs)), squeeze=False, **options).ravel()
    for axes in grid[len(runs) :]:
        axes.remove()
    for axes, key in zip(grid, runs, strict=False):
        axes.set_title(key[: 100 // columns], loc="left", fontsize=10, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, zip(grid, runs.values(), strict=False)


def _draw_layout(axes: Any, layout: Layout) -> None:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(layout.free)))
    outline = Path.make_compound_path(*(Path(ring.coords, closed=True) for ring in rings))
    axes.add_patch(PathPatch(outline, facecolor="0.95", edgecolor="0.7", lw=0.8, zorder=0))
    for name in ("marking", "runway"):
        for part in shapely.get_parts(shapely.get_parts([layout.features.get(name)])):
            axes.plot(*shapely.get_coordinates(part).T, color="0.6", lw=0.8, zorder=1)
