"""Anti-aliased drawing in metres, through a camera."""

from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pygame
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry

from trajsim.data.paths import respace
from trajsim.datatypes.arrays import Array

Colour = tuple[int, int, int]
Bounds = tuple[float, float, float, float]  # left, bottom, right, top


class Camera(NamedTuple):
    """A view from above: its centre and zoom."""

    x: float  # metres, at the middle of the picture
    y: float
    zoom: float  # pixels a metre

    @classmethod
    def fitting(cls, bounds: Bounds, size: tuple[int, int]) -> "Camera":
        """The closest camera that shows all of `bounds` in a picture of `size` pixels."""
        left, bottom, right, top = map(float, bounds)
        zoom = min(size[0] / (right - left), size[1] / (top - bottom))
        return cls((left + right) / 2, (bottom + top) / 2, zoom)


class Canvas:
    """A pygame surface drawn on in world coordinates: points in metres, line widths in pixels."""

    def __init__(self, surface: pygame.Surface, camera: Camera) -> None:
        self.surface, self.camera, self.zoom = surface, camera, camera.zoom
        self.scale = np.array([camera.zoom, -camera.zoom])
        self.shift = np.array(surface.get_size()) / 2 - self.scale * (camera.x, camera.y)

    def to_pixels(self, points: ArrayLike) -> Array:
        """Convert (..., D) metres to (..., 2) pixels, ignoring any altitude."""
        return np.asarray(points)[..., :2] * self.scale + self.shift

    def to_metres(self, pixel: ArrayLike) -> Array:
        """Convert (..., 2) pixels to metres."""
        return (np.asarray(pixel) - self.shift) / self.scale

    @property
    def bounds(self) -> Bounds:
        """The visible area in metres, with a margin of four pixels."""
        width, height = self.surface.get_size()
        (left, top), (right, bottom) = self.to_metres([(-4, -4), (width + 4, height + 4)])
        return left, bottom, right, top

    def line(self, points: ArrayLike, colour: Colour, width: int = 1) -> None:
        """Draw a polyline through (n, D) points."""
        polyline(self.surface, self.to_pixels(points).tolist(), colour, width)

    def dashes(self, points: ArrayLike, colour: Colour, width: int = 1, dash: float = 6) -> None:
        """Draw a dashed polyline, with dashes of up to `dash` pixels.

        Only the dashes in view are made, so that zooming in does not multiply them.
        """
        if len(points := np.asarray(points)[:, :2]) > 1:
            for part in self._in_view(shapely.LineString(points)):
                pixels = respace(self.to_pixels(part.coords), dash).tolist()
                for ends in zip(pixels[::2], pixels[1::2], strict=False):
                    polyline(self.surface, list(ends), colour, width)

    def circle(
        self, centre: ArrayLike, radius: float, colour: Colour, width: int = 0, least: float = 0
    ) -> None:
        """Draw a circle of `radius` metres, at least `least` pixels; filled if `width` is 0."""
        pixel, size = self.to_pixels(centre), float(max(radius * self.zoom, least))
        if size > 2000:  # pygame's circles cost their whole circumference
            self.shape(
                shapely.Point(np.asarray(centre)[:2]).buffer(radius, 64).boundary, colour, width
            )
        else:
            pygame.draw.aacircle(self.surface, colour, pixel.tolist(), size, width)

    def polygon(self, points: ArrayLike, colour: Colour, edge: Colour | None = None) -> None:
        """Draw a filled polygon, outlined in `edge` if that is given."""
        pixels = self.to_pixels(points).tolist()
        pygame.draw.polygon(self.surface, colour, pixels)
        pygame.draw.aalines(self.surface, edge or colour, True, pixels)

    def shape(self, geometry: Geometry, colour: Colour, width: int = 1) -> None:
        """Fill the polygons of any geometry, and draw its lines."""
        for part in self._in_view(geometry):
            if isinstance(part, shapely.LineString):
                self.line(part.coords, colour, width)
            elif isinstance(part, shapely.Polygon):
                pieces = (
                    shapely.get_parts(shapely.constrained_delaunay_triangles(part))
                    if part.interiors
                    else [part]
                )
                for piece in pieces:
                    pygame.draw.polygon(
                        self.surface, colour, self.to_pixels(piece.exterior.coords).tolist()
                    )
                for ring in shapely.get_rings(part):
                    self.line(ring.coords, colour)

    def label(
        self, words: str, at: ArrayLike, colour: Colour, size: int = 12, **anchor: Any
    ) -> None:
        """Draw text with a dark outline at a point in the world.

        `anchor` names a point of the text and its offset in pixels, as in `midleft=(4, 0)`.
        """
        ((name, offset),) = anchor.items() or [("center", (0, 0))]
        pixel = self.to_pixels(at) + offset
        for shade, shift in (((0, 0, 0), 1), ((0, 0, 0), -1), (colour, 0)):  # legible over lines
            write(self.surface, words, shade, size, **{name: (pixel + shift).tolist()})

    def _in_view(self, geometry: Geometry) -> list[Geometry]:
        parts = shapely.intersection(shapely.get_parts(geometry), shapely.box(*self.bounds))
        return [part for part in shapely.get_parts(parts) if part.length > 0]


def polyline(surface: pygame.Surface, pixels: list[Any], colour: Colour, width: int = 1) -> None:
    """Draw an anti-aliased polyline through points in pixels."""
    if width > 1 or len(pixels) == 2:  # with two points, `aalines` differs from call to call
        for start, end in pairwise(pixels):
            pygame.draw.aaline(surface, colour, start, end, width)
    elif len(pixels) > 1:
        pygame.draw.aalines(surface, colour, False, pixels)


def write(
    surface: pygame.Surface, words: str, colour: Colour, size: int = 13, **anchor: Any
) -> pygame.Rect:
    """Draw text, placed by a Rect attribute such as `midleft=(x, y)`, and return its box."""
    image = _rendered(words, colour, size)
    return surface.blit(image, image.get_rect(**anchor))


def text_box(words: str, size: int) -> pygame.Rect:
    """The box in pixels that this text would fill, at the origin."""
    return _rendered(words, (0, 0, 0), size).get_rect()


def blend(colour: Colour, ground: Colour, strength: float) -> Colour:
    """Mix two colours: `ground` at strength 0, `colour` at 1."""
    red, green, blue = (round(g + (c - g) * strength) for c, g in zip(colour, ground, strict=True))
    return red, green, blue


@lru_cache(maxsize=1024)
def _rendered(words: str, colour: Colour, size: int) -> pygame.Surface:
    if not pygame.font.get_init():  # fonts do not outlive `pygame.quit`, whoever calls it
        pygame.font.init()
    return _font(size).render(words, True, colour)


@cache
def _font(size: int) -> pygame.font.Font:
    pygame.register_quit(_font.cache_clear)
    # Matplotlib ships this font, which is far easier to read than pygame's own.
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return pygame.font.Font(str(path), size)
