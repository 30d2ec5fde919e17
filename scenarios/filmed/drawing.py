"""A filmed site from above: the drone's photo where there is one, else roads and kerbs."""

import numpy as np

from trajsim.viewer.canvas import Bounds, Canvas
from trajsim.viewer.clip import Clip
from trajsim.viewer.look import (
    BLUE,
    DART,
    DIAMOND,
    GREEN,
    ORANGE,
    PINK,
    SKY,
    VERMILION,
    WHITE,
    Look,
    Symbol,
    driven,
    mirrored,
    padded,
)

BOUNDS, PAINT = (112, 118, 126), (150, 142, 92)
IN_VIEW = 10.0  # metres each way from the island, or else from the middle of the route


def _vehicle(half_length: float) -> list[tuple[float, float]]:
    return list(mirrored((half_length, 0.55), (half_length - 0.4, 0.95), (-half_length, 0.95)))


class FilmedLook(Look):
    """Roads and kerbs, or the drone's photo, with a symbol for each class of road user."""

    background = (30, 40, 34)
    ground = (58, 61, 68)
    features = {
        "pavement": (80, 80, 80),
        "road": (50, 53, 60),
        "apron": (74, 68, 66),
        "island": (46, 76, 52),
    }
    symbols = {
        "pedestrian": Symbol(SKY, least=3.5),
        "biker": Symbol(ORANGE, DART),
        "skater": Symbol(PINK, DIAMOND),
        "cart": Symbol(GREEN, _vehicle(1.2)),
        "car": Symbol(BLUE, _vehicle(1.7)),
        "bus": Symbol(VERMILION, _vehicle(2.4)),
    }
    robot = Symbol(WHITE, DART, least=6)
    trail = 1.6

    def scenery(self, canvas: Canvas, clip: Clip) -> None:
        if clip.photo is None:
            super().scenery(canvas, clip)
            if apron := clip.layout.features.get("apron"):
                canvas.shape(apron.boundary, PAINT)
        canvas.shape(clip.layout.free.boundary, BOUNDS)

    def view(self, clip: Clip) -> Bounds:
        if not clip.drives:
            return super().view(clip)
        points = np.vstack(driven(clip))
        middle = (
            np.zeros(2) if "island" in clip.layout.features else clip.drives[0].recorded.mean(0)
        )
        return padded(np.vstack([points, middle - IN_VIEW, middle + IN_VIEW]), 0.08)
