"""Everything that moves, drawn in the world: agents, robots and the overlays."""

from collections.abc import Collection
from itertools import product

import numpy as np
from pygame import Rect

from trajsim.data.readers.nba import FOOT
from trajsim.datatypes.arrays import Array
from trajsim.viewer.canvas import Canvas, Colour, blend, text_box
from trajsim.viewer.clip import Clip, Drive, Foresight, at_time
from trajsim.viewer.look import (
    DIAMOND,
    GREEN,
    GREY,
    PINK,
    ROBOTS,
    VERMILION,
    WHITE,
    YELLOW,
    Look,
    Symbol,
)
from trajsim.viewer.sensors import draw_sensors

OVERLAYS = {
    "trails": "trails",
    "forecasts": "forecasts, brighter if likelier",
    "truth": "what really happened (dashed)",
    "patterns": "patterns and sub-goals",
    "plans": "chosen and rejected paths",
    "ghost": "the route's recorded owner",
    "route": "goal and route",
    "contact": "contact, fault and broken rules",
    "metrics": "live metrics",
    "sensors": "field of view, lidar, grid, unseen agents",
    "regions": "the forecasts' 90% regions",
    "debug": "what the planner drew and logged",
}
DEFAULT_OVERLAYS = frozenset(OVERLAYS) - {"truth", "regions"}
KNOT = 0.5144


class Scene:
    """The moving parts of one frame: a clip at one time, on a canvas."""

    def __init__(
        self,
        canvas: Canvas,
        look: Look,
        clip: Clip,
        time: float,
        overlays: Collection[str],
        selected: int | None,
    ) -> None:
        self.canvas, self.look, self.clip, self.settings = canvas, look, clip, clip.settings
        self.time, self.step, self.overlays, self.selected = time, int(time), overlays, selected
        self.crowd = clip.crowd(time)
        self.symbols = [look.symbol(clip, kind) for kind in range(len(self.settings.classes))]
        self.radii = list(self.settings.classes.values())
        robots = [at_time(drive.position, time) for drive in clip.drives]
        self.taken = [
            Rect((canvas.to_pixels(point) - 10).tolist(), (20, 20))
            for point in (*self.crowd.position, *robots)
            if len(point) == 3
        ]
        self.horizon = self.settings.steps(self.settings.planning.horizon)

    def draw(self) -> None:
        """Draw the overlays that are on, then the agents, then the robots."""
        drives, overlays = self.clip.drives, self.overlays
        if drives and "route" in overlays:
            self._route(drives[0])
        if "trails" in overlays:
            self._trails()
        if {"forecasts", "truth", "patterns", "regions"} & set(overlays) and (
            made := self.clip.foresight(self.step)
        ):
            self._foresight(made)
        if drives and "ghost" in overlays:
            self._ghost(drives[0])
        for drive, colour in zip(drives, ROBOTS, strict=False):
            self._paths(drive, colour)
        seen = np.ones(len(self.crowd.id), bool)
        if drives and "sensors" in overlays:
            seen = draw_sensors(
                self.canvas,
                self.clip,
                self.crowd,
                *self._pose(drives[0]),
                self._faint(YELLOW, 0.45),
            )
        largest_first = np.argsort([-self.radii[kind] for kind in self.crowd.kind]).astype(int)
        agents = zip(*(column[largest_first] for column in (*self.crowd[1:], seen)), strict=True)
        for id, kind, position, velocity, heading, half_size, is_seen in agents:
            symbol = self.symbols[kind].as_box(*half_size) if half_size[0] else self.symbols[kind]
            if not is_seen:
                symbol = symbol._replace(colour=self._faint(symbol.colour, 0.25))
            self._agent(symbol, self.radii[kind], position, velocity, heading)
            if id == self.selected:
                self.canvas.circle(position, 1.6 * self.radii[kind], WHITE, 1, least=12)
        for drive, colour in zip(drives, ROBOTS, strict=False):
            self._robot(drive, colour)

    def _faint(self, colour: Colour, strength: float) -> Colour:
        return blend(colour, self.look.ground, strength)

    def _trails(self) -> None:
        steps = self.settings.steps(self.look.trail)
        for slot, kind, now in zip(
            self.crowd.slot, self.crowd.kind, self.crowd.position, strict=True
        ):
            path = self.clip.path(slot, self.step, steps, 0)
            self.canvas.line(np.vstack([path, now]), self._faint(self.symbols[kind].colour, 0.3), 2)

    def _foresight(self, made: Foresight) -> None:
        """Draw forecasts to the planning horizon, or only the selected agent's, in full."""
        settings, crowd = self.settings, self.crowd
        times = made.step + np.arange(1, made.position.shape[2] + 1) * settings.stride
        reach = (
            self.horizon if self.selected is None else settings.forecast.future * settings.stride
        )
        if self.step > made.step + reach:
            return
        shown = (times > self.time) & (times <= made.step + reach + 1)
        order, row_of = (
            np.argsort(made.weight),
            {id: row for row, id in enumerate(crowd.id.tolist())},
        )
        for index, id in enumerate(made.agents.tolist()):
            row = row_of.get(id)
            if row is None or not (
                self.radii[crowd.kind[row]] if self.selected is None else id == self.selected
            ):
                continue
            now, colour = crowd.position[row], self.symbols[crowd.kind[row]].colour
            for future in order if "forecasts" in self.overlays else ():
                strength = 0.12 + 0.55 * (made.weight[future] / made.weight[order[-1]]) ** 2
                self.canvas.line(
                    np.vstack([now, made.position[future, index, shown]]),
                    self._faint(colour, strength),
                )
            if made.radius is not None and ("regions" in self.overlays or id == self.selected):
                ahead = np.flatnonzero(shown)  # at the middle and the end of what is shown
                for step, future in product(
                    ahead[[len(ahead) // 2, -1]] if len(ahead) else (), order
                ):
                    where = future, index, step
                    self.canvas.circle(
                        made.position[where], made.radius[where], self._faint(colour, 0.3), 1
                    )
            if "truth" in self.overlays:
                path = self.clip.path(crowd.slot[row], self.step, 0, made.step + reach - self.step)
                self.canvas.dashes(np.vstack([now, path[1:]]), self._faint(WHITE, 0.9), dash=4)
            if "patterns" in self.overlays and made.patterns is not None:
                for point in made.patterns[index, :-1]:
                    self.canvas.circle(point, 0, colour, least=2)
                Symbol(colour, DIAMOND).draw(self.canvas, made.patterns[index, -1], 0, 0)

    def _route(self, drive: Drive) -> None:
        rules, colour = self.settings.route, self._faint(GREEN, 0.7)
        self.canvas.dashes(np.vstack([drive.recorded[0], drive.route]), colour)
        for gate in drive.route[:-1] if rules.waypoint_height else ():
            self.canvas.circle(gate, rules.waypoint_radius, self._faint(GREEN, 0.35), 1)
        self.canvas.circle(drive.route[-1], rules.goal_radius, GREEN, 2, least=7)
        self.canvas.circle(drive.route[-1], 0, GREEN, least=2)

    def _ghost(self, drive: Drive) -> None:
        now, colour = at_time(drive.recorded, self.time), self._faint(GREY, 0.8)
        self.canvas.line(np.vstack([drive.recorded[: self.step + 1], now]), self._faint(GREY, 0.4))
        self.canvas.circle(
            now,
            0 if self.settings.contact.height else self.settings.contact.robot_radius,
            colour,
            1,
            5,
        )
        self.canvas.label("recorded", now, colour, 10, midtop=(0, 9))

    def _paths(self, drive: Drive, colour: Colour) -> None:
        now = at_time(drive.position, self.time)
        if "trails" in self.overlays:
            self.canvas.line(
                np.vstack([drive.position[: self.step + 1], now]), self._faint(colour, 0.45), 2
            )
        if "plans" in self.overlays and drive.plans and self.step in drive.plans:
            chosen, *rejected = drive.plans[self.step]
            for path in rejected:
                self.canvas.line(self._until_goal(drive, now, path), self._faint(colour, 0.17))
            self.canvas.line(self._until_goal(drive, now, chosen), colour, 2)

    def _until_goal(self, drive: Drive, now: Array, path: Array) -> Array:
        path = path[np.isfinite(path).all(1)]  # a shorter path is padded with NaN
        there = (
            np.linalg.norm((path - drive.route[-1])[:, :2], axis=1)
            < 1.2 * self.settings.route.goal_radius
        )
        return np.vstack([now, path[: there.argmax() + 1] if there.any() else path])

    def _pose(self, drive: Drive) -> tuple[Array, float]:
        return at_time(drive.position, self.time), float(
            at_time(np.unwrap(drive.heading), self.time)
        )

    def _robot(self, drive: Drive, colour: Colour) -> None:
        (position, heading), radius = self._pose(drive), self.settings.contact.robot_radius
        symbol = self.look.robot_symbol(self.clip)._replace(colour=colour)
        self._agent(
            symbol,
            radius,
            position,
            at_time(drive.velocity, self.time),
            heading,
        )
        for row, (step, rule) in enumerate(drive.breaches if "contact" in self.overlays else ()):
            if step <= self.time:
                self.canvas.circle(drive.position[step], 0, PINK, 2, least=9)
                self.canvas.label(rule, drive.position[step], PINK, 12, midleft=(13, 14 * row))
        if (
            "contact" in self.overlays
            and drive.outcome == "collision"
            and self.time >= len(drive.position) - 1
        ):
            size = max(3 * radius * self.canvas.zoom, 16)
            self.canvas.circle(position, 0, VERMILION, 3, size)
            for other in (
                self.crowd.position[self.crowd.id == drive.struck]
                if self.time < len(drive.position)
                else ()
            ):
                self.canvas.line([position, other], VERMILION, 2)
            blame = "robot at fault" if drive.at_fault else "not the robot's fault"
            self.canvas.label(blame, position, WHITE, 13, midbottom=(0, -size - 3))

    def _agent(
        self, symbol: Symbol, radius: float, position: Array, velocity: Array, heading: float
    ) -> None:
        if len(position) == 3:  # separation is lost when two rings overlap at the same level
            self.canvas.circle(position, radius, self._faint(symbol.colour, 0.55), 1)
            trend = " ↑" if velocity[2] > 1 else " ↓" if velocity[2] < -1 else ""
            tag = f"{position[2] / FOOT:.0f} ft{trend}\n{np.hypot(*velocity[:2]) / KNOT:.0f} kt"
            self._tag(tag, position, max(radius * self.canvas.zoom, 12) + 3, symbol.colour)
        symbol.draw(self.canvas, position, heading, radius)

    def _tag(self, words: str, position: Array, reach: float, colour: Colour) -> None:
        """Label an aircraft on the first side that covers the fewest other tags and aircraft."""
        sides = {
            "midbottom": (0, -reach),
            "midtop": (0, reach),
            "midleft": (reach, 0),
            "midright": (-reach, 0),
        }
        pixel, box = self.canvas.to_pixels(position), text_box(words, 11)
        places = {
            side: box.move_to(**{side: tuple(pixel + shift)}) for side, shift in sides.items()
        }
        side = min(places, key=lambda side: len(places[side].collidelistall(self.taken)))
        self.taken.append(places[side])
        self.canvas.label(words, position, colour, 11, **{side: sides[side]})
