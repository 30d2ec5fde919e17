"""What a planner drew and logged: its shapes in the world, and its values along the timeline."""

import numpy as np
import shapely
from pygame import Rect, Surface

from trajsim.datatypes.arrays import Array
from trajsim.viewer import panels
from trajsim.viewer.canvas import Canvas, Colour, blend, polyline, write
from trajsim.viewer.clip import Clip, Drive
from trajsim.viewer.look import GREY, INK, ROBOTS, WHITE

STRIP, MOST_STRIPS = 34, 4  # pixels in the height of a plot


def draw_shapes(canvas: Canvas, drive: Drive, step: int, robot: Array) -> None:
    """Draw what the planner drew at this step. At an episode's end, its last drawing stays."""
    lines = 0
    for shape, points, name, radius, words in drive.drawings.get(
        min(step, len(drive.position) - 2), ()
    ):
        colour: Colour = int(name[1:3], 16), int(name[3:5], 16), int(name[5:7], 16)
        if shape == "path" and len(points) > 1:
            canvas.shape(shapely.LineString(points), colour, 2)
        elif shape == "text" and len(points):
            canvas.label(words, points[0], colour)
        elif shape == "text":
            canvas.label(words, robot, colour, midleft=(16, -18 - 14 * lines))
            lines += 1
        else:
            for point in points:
                canvas.circle(point, radius, colour, int(shape == "disc"), least=2)


def plot_names(clip: Clip, page: int) -> list[str]:
    """The values to plot: those of one page, which wraps round."""
    names = list(dict.fromkeys(name for drive in clip.drives for name in drive.values))
    first = page % max(-(-len(names) // MOST_STRIPS), 1) * MOST_STRIPS
    return names[first : first + MOST_STRIPS]


def plot_values(surface: Surface, clip: Clip, time: float, names: list[str], top: int) -> None:
    """Plot each value in a strip from `top` down, on the timeline's scale."""
    track = panels.timeline_box(surface.get_size())
    for row, name in enumerate(names):
        box = Rect(track.left, top + row * STRIP, track.width, STRIP)
        surface.fill(INK, (0, box.top, surface.get_width(), STRIP))
        surface.fill(blend(GREY, INK, 0.2), (box.left, box.bottom - 1, box.width, 1))
        label = surface.subsurface(0, box.top, box.left - 6, STRIP)
        write(label, name, GREY, 12, midleft=(panels.MARGIN, STRIP / 2))
        series = [drive.values.get(name, np.zeros(0)) for drive in clip.drives]
        known = np.concatenate([each[np.isfinite(each)] for each in series])
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        for place, (values, colour) in enumerate(zip(series, ROBOTS, strict=False)):
            steps = np.flatnonzero(np.isfinite(values))
            x = box.left + box.width * steps / max(clip.steps, 1)
            y = box.bottom - 4 - (STRIP - 8) * (values[steps] - low) / (high - low or 1)
            polyline(surface, np.column_stack([x, y]).tolist(), colour)
            for step in steps[steps <= time][-1:]:
                where = box.right + 12, box.centery + 14 * place - 7 * (len(series) - 1)
                write(surface, f"{values[step]:.4g}", colour, 12, midleft=where)
        now = box.left + box.width * time / max(clip.steps, 1)
        surface.fill(blend(WHITE, INK, 0.5), (now, box.top, 1, STRIP))
