"""The interactive player: a playhead, a camera, and what keys and the mouse do to them."""

from collections.abc import Collection

import numpy as np
import pygame
from pygame import Event, Surface

from trajsim._util.errors import InputError
from trajsim.viewer import notes, panels
from trajsim.viewer.canvas import Camera, Canvas
from trajsim.viewer.clip import at_time
from trajsim.viewer.look import GREY, WHITE
from trajsim.viewer.playlists import Playlist
from trajsim.viewer.renderer import Renderer, big_enough
from trajsim.viewer.scene import DEFAULT_OVERLAYS, OVERLAYS

FRAME_RATE = 60
CLICK_REACH, DRAG_FROM = 16, 4  # pixels
ZOOM_RANGE = (0.1, 30.0)  # times the first view's
OVERLAY_KEYS = dict(zip("123456789vgd", OVERLAYS, strict=True))
HELP = {
    "space": "pause",
    "comma  period": "one step back, on",
    "minus  plus": "slower, faster",
    "n  p": "next, previous episode",
    "N  P": "next, previous failure",
    "r": "restart",
    "b": "branch from here, in a saved run",
    "l": "other logged values",
    "wheel, drag": "zoom, pan",
    "f  0": "follow, first view",
    "click": "inspect an agent",
    "arrows  w  s": "drive, with the keyboard",
    "q": "quit",
}


class Player:
    """Plays a playlist's clips on a surface, under the control of keys and the mouse.

    Args:
        source: The playlist.
        surface: A window, or a surface in memory.
        index: The clip to begin with.
        speed: A multiple of the scenario's usual playback rate.
        overlays: The names, from `OVERLAYS`, of those shown at first.
        follow: Keep the camera on the selected agent, or else on the robot.
        only_failures: Make `n` and `p` skip to failed episodes.
    """

    def __init__(
        self,
        source: Playlist,
        surface: Surface,
        index: int = 0,
        *,
        speed: float = 1.0,
        overlays: Collection[str] = DEFAULT_OVERLAYS,
        follow: bool = False,
        only_failures: bool = False,
    ) -> None:
        self.source, self.surface, self.renderer = source, surface, Renderer(source.scenario.look())
        self.speed, self.overlays, self.follow = speed, set(overlays), follow
        self.only_failures, self.helping, self.open = only_failures, False, True
        self.held: set[int] = set()
        self.pressed_at: tuple[int, int] | None = None
        self.dragging: str | None = None
        self.notice, self.page = "", 0
        self.load(index)

    def load(self, index: int) -> None:
        """Open a clip at its start, and reset the selection and the view."""
        self.index, self.clip, self.time = index, self.source.clip(index), 0.0
        self.paused = self.source.by_hand  # until the driver is ready
        self.selected: int | None = None
        self.chosen_view: Camera | None = None

    def branch(self) -> None:
        """Let the playlist's other agent take over at the playhead."""
        self.clip = self.source.branch(self.index, int(self.time))
        self.paused = self.source.by_hand
        self.seek(int(self.time))

    def run(self) -> None:
        """Run the event loop until the user quits."""
        clock = pygame.time.Clock()
        while self.open:
            for event in pygame.event.get():
                self.handle(event)
            self.advance(min(clock.tick(FRAME_RATE) / 1000, 0.1))  # loading must not skip ahead
            self.draw()
            pygame.display.flip()

    def advance(self, seconds: float) -> None:
        """Play on by `seconds` of wall time, unless paused or the timeline is being dragged."""
        if not self.paused and self.dragging != "timeline":
            self.seek(self.time + seconds * self.speed * self.clip.settings.frame_rate, drive=True)

    def seek(self, time: float, drive: bool = False) -> None:
        """Move the playhead to `time`, in steps. `drive` extends a keyboard episode that far."""
        while drive and time > self.clip.steps and (longer := self.source.extend(self.held)):
            self.clip = longer
        self.time = float(np.clip(time, 0, self.clip.steps))

    def draw(self) -> None:
        """Draw the current frame, with any help or notice, unless the surface is too small."""
        if not big_enough(self.surface):
            return
        pace = self.speed * self.clip.settings.frame_rate * self.clip.settings.dt
        state = "paused" if self.paused else f"× {pace:g}"
        status = f"{self.time * self.clip.settings.dt:.1f} s   {state}"
        self.renderer.draw(
            self.surface,
            self.clip,
            self.time,
            camera=self.camera,
            overlays=self.overlays,
            selected=self.selected,
            status=status,
            plots=self._plots(),
        )
        centre = self.surface.get_rect().center
        if self.helping:
            lines = [(key, text, WHITE) for key, text in HELP.items()]
            for key, name in OVERLAY_KEYS.items():
                lines.append(
                    (
                        f"{key}  {'on' if name in self.overlays else 'off'}",
                        OVERLAYS[name],
                        WHITE if name in self.overlays else GREY,
                    )
                )
            panels.card(self.surface, lines, center=centre)
        elif notice := self.notice or (
            "press an arrow key to drive" if self.source.by_hand and self.paused else ""
        ):
            panels.card(
                self.surface, [(notice, "", WHITE)], midtop=(centre[0], panels.TITLE_HEIGHT + 10)
            )

    @property
    def camera(self) -> Camera:
        """The current view. When following, it centres on the selected agent or the robot."""
        camera = self.chosen_view or self._first_view()
        if self.follow:
            crowd = self.clip.crowd(self.time)
            robots = [at_time(drive.position, self.time) for drive in self.clip.drives]
            for x, y, *_ in [*crowd.position[crowd.id == self.selected], *robots][:1]:
                return Camera(float(x), float(y), camera.zoom)
        return camera

    def handle(self, event: Event) -> None:
        """Apply one pygame event."""
        match event.type:
            case pygame.QUIT:
                self.open = False
            case _ if not big_enough(self.surface):
                pass
            case pygame.KEYDOWN:
                self.notice = ""
                self.held.add(event.key)
                self._key(event)
            case pygame.KEYUP:
                self.held.discard(event.key)
            case pygame.MOUSEWHEEL:
                self._zoom(1.2**event.y, pygame.mouse.get_pos())
            case pygame.MOUSEBUTTONDOWN if event.button == pygame.BUTTON_LEFT:
                self.pressed_at = event.pos
                if event.pos[1] >= panels.timeline_box(self.surface.get_size()).top:
                    self.dragging = "timeline"
                    self._drag(event.pos, (0, 0))
            case pygame.MOUSEMOTION if self.pressed_at:
                if (
                    not self.dragging
                    and np.hypot(*np.subtract(event.pos, self.pressed_at)) > DRAG_FROM
                ):
                    self.dragging = "view"
                self._drag(event.pos, event.rel)
            case pygame.MOUSEBUTTONUP if event.button == pygame.BUTTON_LEFT:
                if not self.dragging:
                    self._select(event.pos)
                self.pressed_at = self.dragging = None

    def _key(self, event: Event) -> None:
        match event.unicode:
            case " ":
                self.paused = not self.paused
            case "," | ".":
                self.paused = True
                self.seek(
                    np.floor(self.time) + 1 if event.unicode == "." else np.ceil(self.time) - 1,
                    drive=True,
                )
            case "-" | "+" | "=":
                self.speed = float(
                    np.clip(self.speed * (0.5 if event.unicode == "-" else 2), 1 / 16, 16)
                )
            case "n" | "p" | "N" | "P":
                self._turn_to(
                    1 if event.unicode in "nN" else -1,
                    self.only_failures or event.unicode.isupper(),
                )
            case "r":
                self.load(self.index)
            case "b":
                try:
                    self.branch()
                except InputError as error:
                    self.notice = str(error)
            case "l":
                self.page += 1
            case "f":
                self.chosen_view, self.follow = self.camera, not self.follow
            case "0":
                self.chosen_view, self.follow = None, False
            case "?":
                self.helping = not self.helping
            case "q" | "\x1b":
                self.open, self.helping = self.helping, False
            case key if key in OVERLAY_KEYS:
                self.overlays ^= {OVERLAY_KEYS[key]}
            case _ if self.source.by_hand and event.key in (
                pygame.K_UP,
                pygame.K_DOWN,
                pygame.K_LEFT,
                pygame.K_RIGHT,
            ):
                self.paused = False

    def _turn_to(self, direction: int, failure: bool) -> None:
        count = len(self.source.names)
        for distance in range(1, count):
            index = (self.index + direction * distance) % count
            if not failure or self.source.failed(index):
                return self.load(index)
            if pygame.display.get_init() and pygame.event.peek([pygame.KEYDOWN, pygame.QUIT]):
                return None  # a live agent's search runs episodes, so any key stops it
        self.notice = f"no other {'failure' if failure else 'episode'}"

    def _first_view(self) -> Camera:
        return self.renderer.look.camera(self.clip, self._stage().size)

    def _stage(self) -> pygame.Rect:
        return self.renderer.stage(self.surface.get_size(), True, len(self._plots()))

    def _plots(self) -> list[str]:
        """The logged values to show, in at most a third of the height."""
        names = notes.plot_names(self.clip, self.page) if "debug" in self.overlays else []
        return names[: self.surface.get_height() // (3 * notes.STRIP)]

    def _to_metres(self, pixel: tuple[int, int]) -> np.ndarray:
        stage = self._stage()
        return Canvas(self.surface.subsurface(stage), self.camera).to_metres(
            np.subtract(pixel, stage.topleft)
        )

    def _zoom(self, factor: float, pixel: tuple[int, int]) -> None:
        """Zoom by `factor`, keeping the point under the mouse where it is."""
        camera, fixed = self.camera, self._to_metres(pixel)
        zoom = float(
            np.clip(camera.zoom * factor, *np.multiply(ZOOM_RANGE, self._first_view().zoom))
        )
        x, y = fixed + (camera[:2] - fixed) * (camera.zoom / zoom)
        self.chosen_view = Camera(float(x), float(y), zoom)

    def _drag(self, pixel: tuple[int, int], moved: tuple[int, int]) -> None:
        if self.dragging == "timeline":
            box = panels.timeline_box(self.surface.get_size())
            self.seek((pixel[0] - box.left) / box.width * self.clip.steps)
        elif self.dragging == "view":
            x, y, zoom = self.camera
            self.chosen_view, self.follow = (
                Camera(x - moved[0] / zoom, y + moved[1] / zoom, zoom),
                False,
            )

    def _select(self, pixel: tuple[int, int]) -> None:
        crowd = self.clip.crowd(self.time)
        distance = (
            np.linalg.norm(crowd.position[:, :2] - self._to_metres(pixel), axis=1)
            * self.camera.zoom
        )
        radii = np.array(list(self.clip.settings.classes.values()))[crowd.kind] * self.camera.zoom
        hit = np.flatnonzero(distance < np.maximum(radii, CLICK_REACH))
        self.selected = int(crowd.id[hit[distance[hit].argmin()]]) if len(hit) else None
