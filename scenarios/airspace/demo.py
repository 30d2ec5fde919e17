"""Generated airport traffic: circuits, arrivals, departures and overflights, kept apart."""

import numpy as np

from trajsim.data.paths import arc_length, interpolate, respace, round_corners
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

from .layout import CROSSING_ALTITUDE, DOWNWIND_OFFSET, FIELD_ALTITUDE, FINAL_LENGTH, RUNWAY_LENGTH

SCENES, FLIGHTS_TRIED = 100, 12
DURATION = 1200.0  # seconds
SPACING = 50.0  # metres between a path's points
KEEP_APART = (800.0, 130.0)  # metres across, and up or down
Point = tuple[float, float, float, float]  # x, y and altitude in metres, airspeed in m/s


def generate(rng: np.random.Generator, dt: float) -> list[Recording]:
    """Generate `SCENES` recordings of airport traffic, `dt` seconds a step, in all splits."""
    return [_scene(rng, number, dt) for number in range(SCENES)]


def _scene(rng: np.random.Generator, number: int, dt: float) -> Recording:
    """One recording, flown into the wind for runway 08, then often turned for 26 like real days."""
    wind = np.array([-rng.uniform(0, 6), rng.normal(0, 2)])
    steps = round(DURATION / dt)
    flights: list[Array] = []  # (steps, 3), NaN while absent
    for _ in range(FLIGHTS_TRIED):
        path = _fly(_plan(rng), wind, dt)
        step = np.arange(len(path)) + rng.integers(-len(path) // 2, steps - len(path) // 2)
        within = (step >= 0) & (step < steps)
        flight = np.full((steps, 3), np.nan)
        flight[step[within]] = path[within]
        if not any(_conflict(flight, other) for other in flights):
            flights.append(flight)
    agent, step = np.nonzero(np.isfinite(flights)[..., 0])
    position = np.array(flights)[agent, step]
    if rng.random() < 0.7:
        position, wind = position * (-1, -1, 1) + (RUNWAY_LENGTH, 0, 0), -wind
    split = {0: "test", 1: "test", 2: "val"}.get(number % 10, "train")
    context = np.tile(wind, (len(step), 1))
    return Recording.from_rows(f"demo_{number}", dt, step, agent, position, 0, context, split=split)


def _plan(rng: np.random.Generator) -> list[Point]:
    out, final = rng.normal(DOWNWIND_OFFSET, 220), rng.uniform(0.75, 1.6) * FINAL_LENGTH
    high, crosswind = rng.uniform(590, 660), RUNWAY_LENGTH + rng.uniform(700, 1500)
    take_off = [(500.0, 0.0, FIELD_ALTITUDE + 3, 29.0), (crosswind, 0.0, high - 90, 37.0)]
    glide = CROSSING_ALTITUDE + 0.065 * final
    landing = [(-final, 0.0, glide, 35.0), (0.0, 0.0, CROSSING_ALTITUDE, 32.0)]
    landing += [(400.0, 0.0, FIELD_ALTITUDE + 2, 28.0)]
    downwind = [(300.0, out, high, 44.0), (-final, out, (high + glide) / 2, 39.0), *landing]

    def far(degrees: float, spread: float) -> Point:
        angle = np.radians(rng.normal(degrees, spread))
        return RUNWAY_LENGTH / 2 + 6500 * np.cos(angle), 6500 * np.sin(angle), high + 170, 52.0

    away = rng.uniform(0, 360)
    plans = [
        [*take_off, (crosswind, out, high, 41.0), *downwind],  # a circuit
        [far(50, 20), (RUNWAY_LENGTH + 300, out, high, 46.0), *downwind],  # joins at 45 degrees
        [far(-80, 25), (RUNWAY_LENGTH + 400, out, high, 45.0), *downwind],  # crosses the field
        [far(180, 8), (-final - 1800, 0.0, glide + 110, 41.0), *landing],  # straight in
        [*take_off, far(20, 35)],
        [far(away, 0), far(away + 180, 30)],
    ]
    pace = rng.lognormal(0, 0.07)
    plan = plans[rng.choice(len(plans), p=[0.4, 0.17, 0.08, 0.1, 0.15, 0.1])]
    return [(x, y, z, speed * pace) for x, y, z, speed in plan]


def _fly(plan: list[Point], wind: Array, dt: float) -> Array:
    """(steps, 3) positions. Pilots hold the track, so the wind only changes their ground speed."""
    path = round_corners(round_corners(respace(np.array(plan), SPACING), 7), 3)
    legs = np.diff(arc_length(path))
    ground_speed = path[1:, 3] + np.diff(path[:, :2], axis=0) @ wind / legs
    time = np.append(0, np.cumsum(legs / ground_speed))
    return interpolate(np.arange(0, time[-1], dt), time, path[:, :3])


def _conflict(a: Array, b: Array) -> bool:
    across, vertical = KEEP_APART
    near = np.linalg.norm((a - b)[:, :2], axis=1) < across
    return bool((near & (np.abs(a - b)[:, 2] < vertical)).any())
