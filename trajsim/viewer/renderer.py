"""Drawing one frame of a clip: scenery, agents, overlays and panels."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pygame
from pygame import Rect, Surface

from trajsim.datatypes.arrays import Array
from trajsim.datatypes.layout import Photo
from trajsim.viewer import notes, panels
from trajsim.viewer.canvas import Camera, Canvas
from trajsim.viewer.clip import Clip, at_time
from trajsim.viewer.look import Look
from trajsim.viewer.scene import DEFAULT_OVERLAYS, Scene

SMALLEST = (320, 240)  # pixels
PHOTO_BRIGHTNESS = (125, 125, 130)  # of 255, so that agents and overlays stand out


class Renderer:
    """Draws clips in a scenario's look, and caches the scenery while the camera is still."""

    def __init__(self, look: Look | None) -> None:
        look = look or Look()
        self.look = look
        self._scenery: tuple[object, Surface] | None = None

    def stage(self, size: tuple[int, int], timeline: bool, plots: int = 0) -> Rect:
        """The part of a picture that shows the world."""
        bars = panels.TITLE_HEIGHT + panels.TIMELINE_HEIGHT * timeline + notes.STRIP * plots
        return Rect(0, panels.TITLE_HEIGHT, size[0], size[1] - bars)

    def draw(
        self,
        surface: Surface,
        clip: Clip,
        time: float,
        *,
        camera: Camera | None = None,
        overlays: Collection[str] = DEFAULT_OVERLAYS,
        selected: int | None = None,
        status: str | None = None,
        plots: Sequence[str] = (),
    ) -> None:
        """Draw one frame.

        Args:
            surface: Where to draw; all of it is covered.
            clip: What to draw.
            time: The moment, in steps, which may be fractional.
            camera: The view; by default the look's.
            overlays: The names, from `OVERLAYS`, of those to show.
            selected: The id of an agent to highlight and inspect.
            status: The text beside the timeline; None draws no timeline.
            plots: The logged values to plot above it.
        """
        stage = surface.subsurface(self.stage(surface.get_size(), status is not None, len(plots)))
        canvas = Canvas(stage, camera or self.look.camera(clip, stage.get_size()))
        self._draw_scenery(canvas, clip)
        scene = Scene(canvas, self.look, clip, time, overlays, selected)
        scene.draw()
        for drive in clip.drives if "debug" in overlays else ():
            notes.draw_shapes(canvas, drive, int(time), at_time(drive.position, time))
        notes.plot_values(
            surface, clip, time, list(plots), panels.TITLE_HEIGHT + stage.get_height()
        )
        panels.scale_bar(stage, canvas.zoom)
        if "metrics" in overlays:
            panels.metrics(stage, scene)
            panels.legend(stage, self.look, clip)
            if clip.settings.robot.dimensions == 3:
                panels.wind(stage, clip.wind[clip.lead + scene.step])
                panels.altitude_profile(stage, scene)
        panels.inspector(stage, scene)
        panels.title(surface, clip)
        if status is not None:
            panels.timeline(surface, clip, time, status)

    def _draw_scenery(self, canvas: Canvas, clip: Clip) -> None:
        key = (canvas.camera, canvas.surface.get_size(), id(clip.layout), clip.photo)
        if self._scenery and self._scenery[0] == key:
            canvas.surface.blit(self._scenery[1], (0, 0))
            return
        canvas.surface.fill(self.look.background)
        if clip.photo:
            _draw_photo(canvas, clip.photo)
        self.look.scenery(canvas, clip)
        self._scenery = key, canvas.surface.copy()


def big_enough(surface: Surface) -> bool:
    """Whether a surface is at least `SMALLEST`, the least that the panels need."""
    return surface.get_width() >= SMALLEST[0] and surface.get_height() >= SMALLEST[1]


def to_array(surface: Surface) -> Array:
    """A copy of a surface's pixels, as (height, width, 3) RGB bytes."""
    pixels = bytearray(pygame.image.tobytes(surface, "RGB"))
    return np.frombuffer(pixels, np.uint8).reshape(surface.get_height(), surface.get_width(), 3)


def _draw_photo(canvas: Canvas, photo: Photo) -> None:
    # Scaling from the nearest halved copy keeps this quick while the camera follows the robot.
    halvings = int(np.clip(np.log2(1 / (photo.pixel * canvas.zoom)), 0, 5))
    image, scale = _load(photo.path, halvings), photo.pixel * 2**halvings * canvas.zoom
    corner = canvas.to_pixels(photo.top_left)
    visible = Rect(*(-corner / scale), *(np.array(canvas.surface.get_size()) / scale + 2)).clip(
        image.get_rect()
    )
    if visible.width and visible.height:
        scaled = pygame.transform.smoothscale_by(image.subsurface(visible), float(scale))
        canvas.surface.blit(scaled, (corner + np.array(visible.topleft) * scale).tolist())


@lru_cache(maxsize=12)
def _load(path: Path, halvings: int) -> Surface:
    if halvings:
        return pygame.transform.smoothscale_by(_load(path, halvings - 1), 0.5)
    loaded = pygame.image.load(path)
    image = Surface(loaded.get_size(), depth=32)
    image.blit(loaded, (0, 0))
    image.fill(PHOTO_BRIGHTNESS, special_flags=pygame.BLEND_RGB_MULT)
    return image
