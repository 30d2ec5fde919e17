"""Any site from above: its free space, its obstacles, and a symbol for each usual class."""

import numpy as np

from trajsim.viewer.canvas import Bounds, Canvas
from trajsim.viewer.clip import Clip
from trajsim.viewer.look import GREY, Look, driven, padded

from ..airspace.drawing import AirspaceLook
from ..filmed.drawing import FilmedLook


class OwnLook(Look):
    """The look of a user's site on the ground, with the built-in scenarios' symbols."""

    features = {"site": Look.ground, "obstacles": (32, 36, 42)}
    symbols = FilmedLook.symbols | AirspaceLook.symbols

    def scenery(self, canvas: Canvas, clip: Clip) -> None:
        if clip.photo is None:
            super().scenery(canvas, clip)
        canvas.shape(clip.layout.free.boundary, GREY)

    def view(self, clip: Clip) -> Bounds:
        """The whole site if it is small; else the robot's surroundings."""
        whole = super().view(clip)
        if not clip.drives:
            return whole
        points = np.vstack(driven(clip))
        reach = clip.settings.robot.max_speed * clip.settings.planning.horizon / 3
        left, bottom, right, top = padded(np.vstack([points - reach, points + reach]), 0)
        near = (right - left) * (top - bottom) < (whole[2] - whole[0]) * (whole[3] - whole[1])
        return (left, bottom, right, top) if near else whole


class OwnAirLook(OwnLook):
    """The look of a user's site in the air, in the airspace scenario's style."""

    ground = AirspaceLook.ground
    features = {"site": ground, "obstacles": (64, 40, 44)}
    robot = AirspaceLook.robot
    trail = AirspaceLook.trail
