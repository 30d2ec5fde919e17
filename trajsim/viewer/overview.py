"""A dataset at a glance: its tracks from above, and its speeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from trajsim._util.files import replacing
from trajsim.data.importing.coordinates import Coordinates
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import Recording
from trajsim.viewer.figure import COLOURS

MOST_TRACKS, MOST_POINTS = 600, 400  # drawn, and in each
PALETTE = (*COLOURS, "#56b4e9", "#000000")


def save_overview(
    dataset: Dataset, classes: Sequence[str], path: Path, coordinates: Coordinates | None = None
) -> None:
    """Plot a sample of a dataset's tracks, and each class's speeds, to an image file.

    With `coordinates` the axes are an imported file's, so that shapes can be read off them.
    """
    coordinates = coordinates or Coordinates("m")
    rows = Recording.concatenate(dataset.recordings)
    starts, lengths, speed = rows.starts, rows.lengths, rows.speed
    shown = np.random.default_rng(0).permutation(len(starts))[:MOST_TRACKS]
    figure = Figure(figsize=(12, 7), layout="constrained")
    above, speeds = figure.subplots(1, 2, width_ratios=(2, 1))
    bins = np.linspace(0, 1.2 * np.quantile(speed, 0.995) + 0.1, 50)[1:]  # less those who stand
    for kind in np.unique(rows.kind[~rows.first]):
        colour, tracks = PALETTE[kind % len(PALETTE)], shown[rows.kind[starts[shown]] == kind]
        paths = [
            rows.position[start : start + length : length // MOST_POINTS + 1, :2]
            for start, length in zip(starts[tracks], lengths[tracks], strict=True)
        ]
        lines = list(map(coordinates.from_metres, paths))
        above.add_collection(LineCollection(lines, color=colour, linewidth=0.6, alpha=0.5))
        counts, _ = np.histogram(speed[(rows.kind == kind) & ~rows.first], bins)
        speeds.stairs(100 * counts / max(counts.sum(), 1), bins, color=colour, label=classes[kind])
    for layout in dataset.layouts[:1]:
        for edge in shapely.get_parts(layout.free.boundary):
            above.plot(*coordinates.from_metres(np.array(edge.coords)).T, color="0.2", linewidth=1)
    _label(above, coordinates)
    above.set_title(f"{dataset.name}: {len(shown):,} of {len(starts):,} tracks", parse_math=False)
    speeds.set(xlabel="speed (m/s)", ylabel="share of the class's moving steps (%)")
    for text in speeds.legend(frameon=False).get_texts():
        text.set_parse_math(False)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)


def _label(axes: Any, coordinates: Coordinates) -> None:
    corners: Array = coordinates.from_metres(np.array([[0.0, 0.0], [1.0, 1.0]]))
    across, up = corners[1] - corners[0]
    axes.autoscale_view()
    axes.set(xlabel=coordinates.titles[0], ylabel=coordinates.titles[1])
    axes.set_aspect(abs(across / up), adjustable="datalim")
    axes.yaxis.set_inverted(bool(up < 0))
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
