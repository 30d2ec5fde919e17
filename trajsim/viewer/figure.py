"""The thesis' style of figure: history, truth, and the best and other samples of a forecast."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from trajsim._util.errors import InputError
from trajsim._util.files import replacing
from trajsim.viewer.clip import Clip, Drive, at_time

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7")  # an agent each
STYLES: dict[str, dict[str, Any]] = {
    "history": {"linewidth": 3, "alpha": 0.45},
    "truth": {"linestyle": "--", "linewidth": 1.5},
    "best sample": {"linewidth": 1.8},
    "other samples": {"linestyle": ":", "linewidth": 0.9, "alpha": 0.7},
}
MARKS = {"start": "8", "forecast begins": "X", "true end": "*"}
ROBOT_COLOURS, FAILURE_COLOUR = ("black", "0.5"), "#e4002b"


def save_figure(clip: Clip, time: float, path: Path) -> None:
    """Plot the forecasts of the five agents nearest the robot, or with no robot the fastest five.

    Robots are drawn up to `time`, with their failure if it has happened by then.
    """
    made, settings = clip.foresight(int(time)), clip.settings
    if made is None or not len(made.agents):
        raise InputError(
            "there is no forecast at that moment; a saved run keeps only its failures'"
        )
    crowd, horizon, stride = clip.crowd(made.step), settings.forecast, settings.stride
    rows = np.array([np.flatnonzero(crowd.id == id)[0] for id in made.agents])
    rank = -np.linalg.norm(crowd.velocity[rows], axis=1)
    if clip.drives:
        robot = min(clip.drives, key=lambda drive: (not drive.failed, len(drive.position)))
        rank = np.linalg.norm(crowd.position[rows] - at_time(robot.position, made.step), axis=1)
        if _has_failed(robot, time):
            rank[crowd.id[rows] == robot.struck] = -1
    solid = np.array(list(settings.classes.values()))[crowd.kind[rows]] > 0
    shown = np.flatnonzero(solid)[rank[solid].argsort()[: len(COLOURS)]]

    flying = settings.robot.dimensions == 3
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d" if flying else None)
    for index, colour in zip(shown, COLOURS, strict=False):
        slot = crowd.slot[rows[index]]
        history = clip.path(slot, made.step, (horizon.observed - 1) * stride, 0)
        truth = clip.path(slot, made.step, 0, horizon.future * stride)[::stride]
        samples = [np.vstack([truth[0], future]) for future in made.position[:, index]]
        best = np.argmin([np.linalg.norm(s[: len(truth)] - truth, axis=1).sum() for s in samples])
        lines = [("history", history), ("truth", truth), ("best sample", samples.pop(best))]
        for style, points in [*(("other samples", sample) for sample in samples), *lines]:
            axes.plot(*points.T, color=colour, **STYLES[style])
        for marker, point in zip(MARKS.values(), (history[0], truth[0], truth[-1]), strict=True):
            axes.plot(
                *point[:, None],
                marker,
                color=colour,
                markersize=14 if marker == "*" else 9,
                markeredgecolor="white",
            )
    for drive, colour in zip(clip.drives, ROBOT_COLOURS, strict=False):
        _draw_robot(axes, clip, drive, time, colour)
    if clip.drives:
        figure.legend(
            loc="outside upper center", ncols=2, frameon=False, fontsize=9, markerscale=0.6
        )
    _draw_layout(axes, clip, flying)
    axes.set(xlabel="x (m)", ylabel="y (m)", **({"zlabel": "altitude (m)"} if flying else {}))
    axes.set_title(
        f"{clip.title}\n{clip.source}, forecast at {made.step * settings.dt:g} s",
        fontsize=10,
        parse_math=False,
    )
    handles = [Line2D([], [], color="0.3", label=name, **style) for name, style in STYLES.items()]
    handles += [
        Line2D([], [], color="0.3", label=name, marker=m, linestyle="") for name, m in MARKS.items()
    ]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=len(handles), frameon=False, fontsize=9
    )
    with replacing(path) as partial:
        figure.savefig(partial, dpi=150)


def _has_failed(drive: Drive, time: float) -> bool:
    return drive.failed and time >= len(drive.position) - 1


def _draw_robot(axes: Any, clip: Clip, drive: Drive, time: float, colour: str) -> None:
    """Draw a robot's path over as long as a predictor observes, and where it failed."""
    settings, last = clip.settings, min(int(time), len(drive.position) - 1)
    path = drive.position[max(last - settings.forecast.observed * settings.stride, 0) : last + 1]
    name = "robot: " + drive.label.replace("$", r"\$")
    axes.plot(*path.T, "-o", color=colour, markevery=[-1], linewidth=2.2, label=name)
    if _has_failed(drive, time):
        axes.plot(
            *path[-1:].T,
            "o",
            color=FAILURE_COLOUR,
            markersize=22,
            markerfacecolor="none",
            markeredgewidth=2,
            label=f"{drive.outcome.replace('_', ' ')} at {last * settings.dt:g} s",
        )


def _draw_layout(axes: Any, clip: Clip, flying: bool) -> None:
    if flying:
        for runway in shapely.get_rings(clip.layout.features.get("runway")):
            x, y = runway.xy
            axes.plot(x, y, np.full(len(x), clip.settings.map.floor), color="0.3")
        axes.set_aspect("equalxy")
        return
    draw_outlines(axes, [clip.layout.free.boundary, clip.layout.features.get("marking")])


def draw_outlines(axes: Any, outlines: list[Any]) -> None:
    """Draw Shapely lines faintly behind what is plotted, without widening the view."""
    axes.autoscale_view()
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    for line in shapely.get_parts(shapely.get_parts(outlines)):
        axes.plot(*line.xy, color="0.8", linewidth=0.8, zorder=0)
    axes.set_aspect("equal")
