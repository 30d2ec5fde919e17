"""What is drawn on the screen and not in the world: title, metrics, legend, timeline and help."""

import math
from collections.abc import Sequence

import numpy as np
import pygame
from pygame import Rect, Surface

from trajsim.data.readers.nba import FOOT
from trajsim.viewer.canvas import Camera, Canvas, Colour, blend, polyline, text_box, write
from trajsim.viewer.clip import Clip, at_time
from trajsim.viewer.look import GREEN, GREY, INK, PINK, ROBOTS, SKY, VERMILION, WHITE, YELLOW, Look
from trajsim.viewer.scene import KNOT, Scene

MARGIN, LINE = 10, 17
TITLE_HEIGHT, TIMELINE_HEIGHT = 26, 30
Line = tuple[str, str, Colour]  # a name, a value, and the value's colour


def title(surface: Surface, clip: Clip) -> None:
    """Draw the top bar: the clip's title on the left, and its data on the right."""
    surface.fill(INK, (0, 0, surface.get_width(), TITLE_HEIGHT))
    source = write(
        surface, clip.source, GREY, 12, midright=(surface.get_width() - MARGIN, TITLE_HEIGHT / 2)
    )
    write(
        surface.subsurface(0, 0, max(source.left - MARGIN, 0), TITLE_HEIGHT),
        clip.title,
        WHITE,
        12,
        midleft=(MARGIN, TITLE_HEIGHT / 2),
    )


def card(
    surface: Surface, lines: Sequence[Line], least_width: int = 0, **anchor: tuple[float, float]
) -> Rect:
    """Draw a box of names and values, placed by a Rect attribute, and return its Rect."""
    width = max(
        least_width,
        *(text_box(name + value, 12).width + 36 for name, value, _ in lines),
    )
    box = Rect(0, 0, width, LINE * len(lines) + 12).move_to(**anchor)
    _backing(surface, box)
    for row, (name, value, colour) in enumerate(lines):
        y = box.top + 6 + LINE * (row + 0.5)
        write(surface, name, GREY if value else colour, 12, midleft=(box.left + 8, y))
        write(surface, value, colour, 12, midright=(box.right - 8, y))
    return box


def metrics(surface: Surface, scene: Scene) -> None:
    """Draw a card of live metrics for each robot; with no robot, the time and the agent count."""
    clip, top = scene.clip, MARGIN
    seconds = scene.time * clip.settings.dt
    if not clip.drives:
        lines = [("time", f"{seconds:.1f} s", WHITE), ("agents", str(len(scene.crowd.id)), WHITE)]
        card(surface, lines, 120, topleft=(MARGIN, top))
    for drive, colour in zip(clip.drives, ROBOTS, strict=False):
        last = len(drive.position) - 1
        step, outcome = min(scene.step, last), drive.outcome if scene.time >= last else "running"
        gap, time_to_collision = drive.gap[step], drive.time_to_collision[step]
        tight = gap < clip.settings.contact.personal_space
        lines = [
            (drive.label, "", colour),
            (
                "state",
                outcome.replace("_", " "),
                {"running": WHITE, "success": GREEN}.get(outcome, VERMILION),
            ),
            (
                "time",
                f"{min(seconds, last * clip.settings.dt):.1f} of {drive.time_limit:.1f} s",
                WHITE,
            ),
            ("speed", f"{np.hypot(*at_time(drive.velocity, scene.time)[:2]):.1f} m/s", WHITE),
            (
                "gap",
                "-" if np.isnan(gap) else f"{gap:.{0 if abs(gap) > 20 else 2}f} m",
                YELLOW if tight else WHITE,
            ),
            (
                "to collision",
                "-" if np.isnan(time_to_collision) else f"{time_to_collision:.1f} s",
                WHITE,
            ),
        ]
        lines += [("broke", rule, PINK) for when, rule in drive.breaches if when <= step]
        top = card(surface, lines, 170, topleft=(MARGIN, top)).bottom + 6


def inspector(surface: Surface, scene: Scene) -> None:
    """Draw the selected agent's card, if it is present."""
    crowd, clip = scene.crowd, scene.clip
    for row in np.flatnonzero(crowd.id == scene.selected):
        position, kind = crowd.position[row], crowd.kind[row]
        lines = [
            (
                f"{list(clip.settings.classes)[kind]} {scene.selected}",
                "",
                scene.symbols[kind].colour,
            ),
            ("position", ", ".join(f"{value:.1f}" for value in position) + " m", WHITE),
            ("speed", f"{np.hypot(*crowd.velocity[row, :2]):.1f} m/s", WHITE),
        ]
        for drive in clip.drives[:1]:
            distance = np.linalg.norm(position - at_time(drive.position, scene.time))
            lines.append(("from the robot", f"{distance:.1f} m", WHITE))
        card(
            surface, lines, 190, midright=(surface.get_width() - MARGIN, surface.get_height() * 0.4)
        )


def legend(surface: Surface, look: Look, clip: Clip) -> None:
    """Draw the key to the symbols at the bottom left."""
    entries = [(name, look.symbol(clip, kind)) for kind, name in enumerate(clip.settings.classes)]
    entries = [("robot", look.robot_symbol(clip))] * bool(clip.drives) + entries
    box = Rect(0, 0, 112, LINE * len(entries) + 12).move_to(
        bottomleft=(MARGIN, surface.get_height() - MARGIN)
    )
    _backing(surface, box)
    canvas = Canvas(surface, Camera(0, 0, 1))
    for row, (name, symbol) in enumerate(entries):
        y = box.top + 6 + LINE * (row + 0.5)
        extent = np.abs(symbol.outline).max() if symbol.outline else 1.6
        symbol._replace(size=0, least=8 / extent).draw(
            canvas, canvas.to_metres((box.left + 16, y)), 0, 0
        )
        write(surface, name, GREY, 12, midleft=(box.left + 32, y))


def scale_bar(surface: Surface, zoom: float) -> None:
    """Draw a bar of a round length, up to 120 pixels, at the bottom right."""
    power = 10 ** math.floor(math.log10(120 / zoom))
    metres = max(step * power for step in (1, 2, 5) if step * power * zoom <= 120.001)
    right, y = surface.get_width() - MARGIN - 4, surface.get_height() - MARGIN - 2
    left = right - round(metres * zoom)
    pygame.draw.lines(
        surface, WHITE, False, [(left, y - 5), (left, y), (right, y), (right, y - 5)], 2
    )
    words = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    write(surface, words, WHITE, 12, midbottom=((left + right) / 2, y - 3))


def wind(surface: Surface, vector: np.ndarray) -> None:
    """Draw the wind's speed in knots, and an arrow that points where the air goes."""
    box = Rect(0, 0, 120, 44).move_to(topright=(surface.get_width() - MARGIN, MARGIN))
    _backing(surface, box)
    speed, centre = float(np.hypot(*vector)), pygame.Vector2(box.left + 24, box.centery)
    write(
        surface,
        f"wind\n{speed / KNOT:.0f} kt" if speed else "calm",
        GREY,
        12,
        midleft=(box.left + 54, box.centery),
    )
    if speed:
        along = pygame.Vector2(float(vector[0]), -float(vector[1])) * (14 / speed)
        for tail in (-2 * along, along.rotate(150) * 0.7, along.rotate(-150) * 0.7):
            polyline(surface, [centre + along, centre + along + tail], SKY, 2)


def altitude_profile(surface: Surface, scene: Scene) -> None:
    """Draw an inset of the scene from the side, with x (the runway) across."""
    clip, crowd, (width, height) = scene.clip, scene.crowd, surface.get_size()
    box = Rect(0, 0, max(width // 4, 150), max(height // 6, 70)).move_to(
        bottomright=(width - MARGIN, height - 44)
    )
    if not surface.get_rect().contains(box):
        return
    _backing(surface, box)
    panel, floor = surface.subsurface(box), clip.settings.map.floor or 0.0
    left, _, right, _ = scene.look.view(clip)
    top = max([floor + 450, *(drive.recorded[:, 2].max() + 80 for drive in clip.drives)])

    def to_pixels(points: np.ndarray) -> list:
        share = (points[..., [0, 2]] - (left, floor)) / (right - left, top - floor)
        return (share * (box.width - 8, 14 - box.height) + (4, box.height - 6)).tolist()

    for feet in range(math.ceil(floor / FOOT / 500) * 500, int(top / FOOT), 500):
        ends = to_pixels(np.array([[left, 0, feet * FOOT], [right, 0, feet * FOOT]]))
        polyline(panel, ends, blend(GREY, INK, 0.25))
        write(panel, f"{feet} ft", blend(GREY, INK, 0.7), 9, bottomleft=ends[0])
    if "runway" in clip.layout.features:
        start, _, end, _ = clip.layout.features["runway"].bounds
        polyline(panel, to_pixels(np.array([[start, 0, floor], [end, 0, floor]])), GREY, 3)
    steps = clip.settings.steps(scene.look.trail)
    paths = [
        (clip.path(s, scene.step, steps, 0), p, scene.symbols[k].colour)
        for s, k, p in zip(crowd.slot, crowd.kind, crowd.position, strict=True)
    ]
    for drive, colour in zip(clip.drives, ROBOTS, strict=False):
        paths.append(
            (drive.position[: scene.step + 1], at_time(drive.position, scene.time), colour)
        )
    for path, now, colour in paths:
        polyline(panel, to_pixels(np.vstack([path, now])), blend(colour, INK, 0.55))
        pygame.draw.aacircle(panel, colour, to_pixels(now), 3)


def timeline_box(size: tuple[int, int]) -> Rect:
    """The area of the timeline's track in a picture of `size` pixels."""
    return Rect(130, size[1] - TIMELINE_HEIGHT, max(size[0] - 220, 10), TIMELINE_HEIGHT)


def timeline(surface: Surface, clip: Clip, time: float, status: str) -> None:
    """Draw the bottom bar. A cross is a collision. Ticks are near misses, rings broken rules."""
    box = timeline_box(surface.get_size())
    surface.fill(INK, (0, box.top, surface.get_width(), box.height))
    write(surface, status, WHITE, 12, midleft=(MARGIN, box.centery))
    write(surface, "?  help", GREY, 12, midright=(surface.get_width() - MARGIN, box.centery))

    def x_at(step: float) -> float:
        return box.left + box.width * step / max(clip.steps, 1)

    surface.fill(blend(GREY, INK, 0.3), (box.left, box.centery - 2, box.width, 4))
    surface.fill(GREY, (box.left, box.centery - 2, x_at(time) - box.left, 4))
    for drive in clip.drives:
        for step in np.flatnonzero(drive.gap < clip.settings.contact.personal_space):
            surface.fill(YELLOW, (x_at(int(step)) - 1, box.centery - 7, 2, 14))
        for when, _ in drive.breaches:
            pygame.draw.aacircle(surface, PINK, (x_at(when), box.centery), 8, 2)
        if drive.outcome == "collision":
            x, y = x_at(len(drive.position) - 1), box.centery
            for slant in (-8, 8):
                polyline(surface, [(x - 8, y - slant), (x + 8, y + slant)], VERMILION, 3)
    pygame.draw.aacircle(surface, WHITE, (x_at(time), box.centery), 5)


def _backing(surface: Surface, box: Rect) -> None:
    sheet = Surface(box.size, pygame.SRCALPHA)
    pygame.draw.rect(sheet, (*INK, 205), sheet.get_rect(), border_radius=6)
    surface.blit(sheet, box)
