"""The airport as on a radar screen."""

import numpy as np
import shapely

from trajsim.viewer.canvas import Bounds, Canvas, blend
from trajsim.viewer.clip import Clip
from trajsim.viewer.look import GREY, ORANGE, WHITE, Look, Symbol, driven, mirrored, padded

from .layout import DOWNWIND_OFFSET, FINAL_LENGTH, RUNWAY_LENGTH, UPWIND_LENGTH

AIRCRAFT = mirrored(
    (1, 0),
    (0.75, 0.16),
    (0.42, 0.16),
    (0.3, 1.1),
    (0, 1.1),
    (-0.08, 0.14),
    (-0.7, 0.1),
    (-0.82, 0.45),
    (-1, 0.45),
)
MIDDLE = np.array([RUNWAY_LENGTH / 2, 0])
LEGS = {  # where each leg of runway 08's pattern is named; runway 26's are the same, half turned
    "downwind": (RUNWAY_LENGTH / 2, DOWNWIND_OFFSET + 130),
    "base": (-FINAL_LENGTH - 260, DOWNWIND_OFFSET / 2),
    "crosswind": (RUNWAY_LENGTH + UPWIND_LENGTH + 420, DOWNWIND_OFFSET / 2),
    "final": (-FINAL_LENGTH * 0.6, -130),
}


class AirspaceLook(Look):
    """A radar-style look: range rings, the traffic patterns, the runway and aircraft symbols."""

    background = ground = (18, 28, 40)
    features = {"approach": (23, 36, 50)}
    symbols = {"aircraft": Symbol(ORANGE, AIRCRAFT, size=60, least=10)}
    robot = Symbol(WHITE, AIRCRAFT, size=60, least=11)
    trail = 40.0

    def scenery(self, canvas: Canvas, clip: Clip) -> None:
        super().scenery(canvas, clip)
        rings, faint = blend(GREY, self.ground, 0.16), blend(GREY, self.ground, 0.7)
        for kilometres in (2, 4, 6):
            canvas.circle(MIDDLE, 1000 * kilometres, rings, 1)
            canvas.label(
                f"{kilometres} km", MIDDLE + (0, 1000 * kilometres), faint, 10, midbottom=(0, 0)
            )
        for pattern in shapely.get_parts(clip.layout.features["pattern"]):
            canvas.dashes(pattern.coords, blend(GREY, self.ground, 0.3))
        for name, place in LEGS.items() if canvas.zoom > 0.07 else ():
            canvas.label(name, place, faint, 10)
            canvas.label(name, 2 * MIDDLE - place, faint, 10)
        canvas.shape(
            clip.layout.features["runway"].buffer(1.5 / canvas.zoom, join_style="mitre"), GREY
        )
        canvas.label("08", (0, 0), GREY, 12, midtop=(8, 7))
        canvas.label("26", (RUNWAY_LENGTH, 0), GREY, 12, midtop=(-8, 7))

    def view(self, clip: Clip) -> Bounds:
        reach = (1500, 1200) if clip.drives else (5000, 4000)
        return padded(np.vstack([*driven(clip), MIDDLE - reach, MIDDLE + reach]), 0.12)
