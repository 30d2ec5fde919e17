"""How a scenario is drawn. Colours are Okabe and Ito's, and classes differ in shape as well."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from trajsim.datatypes.arrays import Array
from trajsim.viewer.canvas import Bounds, Camera, Canvas, Colour
from trajsim.viewer.clip import Clip

ORANGE, SKY, GREEN, YELLOW = (230, 159, 0), (86, 180, 233), (0, 178, 130), (240, 228, 66)
BLUE, VERMILION, PINK = (60, 130, 220), (235, 104, 20), (214, 131, 177)
WHITE, GREY, INK = (245, 245, 245), (160, 166, 174), (16, 18, 22)
ROBOTS = (WHITE, YELLOW)  # for the first and the second run

Outline = Sequence[tuple[float, float]]


def mirrored(*left_side: tuple[float, float]) -> Outline:
    """A symmetric outline, from the points of its left side (y >= 0)."""
    return [*left_side, *((x, -y) for x, y in reversed(left_side) if y)]


DART = mirrored((1.9, 0), (-1.2, 1.1), (-0.6, 0))
DIAMOND = mirrored((1.4, 0), (0, 1.1), (-1.4, 0))
SQUARE = mirrored((0.9, 0.9), (-0.9, 0.9))
ROTORS = mirrored((0.3, 0), (1, 0.6), (0.6, 1), (0, 0.3), (-0.6, 1), (-1, 0.6), (-0.3, 0))


class Symbol(NamedTuple):
    """The colour, shape and size with which an agent is drawn."""

    colour: Colour
    outline: Outline | None = None  # x ahead, in units of `size`; None is a disc
    size: float | None = None  # metres; by default the class's radius
    least: float = 4.0  # pixels

    def as_box(self, half_length: float, half_width: float) -> "Symbol":
        """The same colour as a box of its true size, with a line that marks the front."""
        x, y = half_length, half_width
        corners = [(x - y, 0), (x, 0), (x, y), (-x, y), (-x, -y), (x, -y), (x, 0)]
        return Symbol(self.colour, corners, size=1.0, least=0.0)

    def draw(self, canvas: Canvas, position: Array, heading: float, radius: float) -> None:
        """Draw it turned to `heading`, in radians. `radius` is used if it has no `size`."""
        size = max((radius if self.size is None else self.size), self.least / canvas.zoom)
        if self.outline is None:
            canvas.circle(position, size + 1 / canvas.zoom, INK)
            canvas.circle(position, size, self.colour)
        else:
            cos, sin = np.cos(heading) * size, np.sin(heading) * size
            canvas.polygon(
                np.dot(self.outline, [[cos, sin], [-sin, cos]]) + position[:2], self.colour, INK
            )


class Look:
    """A scenario's colours, symbols and scenery.

    The default is plain: free space on a dark ground, and a disc for each agent.
    """

    background: ClassVar[Colour] = (24, 27, 32)
    ground: ClassVar[Colour] = (58, 62, 68)  # what faint lines fade into
    features: ClassVar[dict[str, Colour]] = {}  # by the layout's names; others are not drawn
    symbols: ClassVar[dict[str, Symbol]] = {}  # by class
    robot: ClassVar[Symbol] = Symbol(WHITE, least=6)
    line_width: ClassVar[float] = 0.0  # metres, of the layout's lines
    trail: ClassVar[float] = 2.5  # seconds

    def symbol(self, clip: Clip, kind: int) -> Symbol:
        """The symbol of the class with index `kind`; a coloured disc if `symbols` has none."""
        name = list(clip.settings.classes)[kind]
        return self.symbols.get(name) or Symbol((SKY, ORANGE, PINK, GREEN, BLUE)[kind % 5])

    def robot_symbol(self, clip: Clip) -> Symbol:
        """`robot`, unless the clip's robot has a body of its own or can hover."""
        robot = clip.settings.robot
        if robot.length and robot.width:
            return self.robot.as_box(robot.length / 2, robot.width / 2)
        if robot.dimensions == 3:
            return self.robot if robot.min_speed else self.robot._replace(outline=ROTORS)
        return Symbol(self.robot.colour, least=self.robot.least) if robot.radius else self.robot

    def scenery(self, canvas: Canvas, clip: Clip) -> None:
        """Draw what does not move. It is drawn again only when the camera moves."""
        if not self.features.keys() & clip.layout.features.keys():
            canvas.shape(clip.layout.free, self.ground)
        for name, geometry in clip.layout.features.items():
            if name in self.features:
                canvas.shape(
                    geometry, self.features[name], max(1, round(self.line_width * canvas.zoom))
                )

    def view(self, clip: Clip) -> Bounds:
        """The area to show at first, in metres."""
        return padded(np.reshape(clip.layout.free.bounds, (2, 2)), 0.03)

    def camera(self, clip: Clip, size: tuple[int, int]) -> Camera:
        """The camera that fits `view` into a picture of `size` pixels."""
        return Camera.fitting(self.view(clip), size)


def padded(points: Array, share: float) -> Bounds:
    """The bounds of (n, D) points, with a margin of `share` of their longer side."""
    low, high = points[:, :2].min(0), points[:, :2].max(0)
    margin = share * (high - low).max()
    (left, bottom), (right, top) = low - margin, high + margin
    return left, bottom, right, top


def driven(clip: Clip) -> list[Array]:
    """The points to keep in view: each robot's route and its owner's track, each (n, 2)."""
    return [points[:, :2] for drive in clip.drives for points in (drive.route, drive.recorded)]
