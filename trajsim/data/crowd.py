"""A generated crowd: everyone follows a path, and swerves or brakes for the others."""

from collections.abc import Callable, Sequence

import numpy as np

from trajsim.config.settings import Settings
from trajsim.data.paths import respace, round_corners
from trajsim.data.readers.sdd import CLASSES
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

DURATION = 900.0  # seconds
# By class, in the order of CLASSES. Speeds are the real videos' medians, in m/s.
SPEED = np.array([1.25, 3.6, 3.0, 2.9, 3.0, 2.6])
AGILITY = np.array([2.0, 2.0, 2.0, 1.2, 1.0, 0.8])  # m/s²
SPACING = 0.5  # metres between a path's points
LOOK_AHEAD = 4  # points


def generate_crowd(
    rng: np.random.Generator,
    settings: Settings,
    arrivals_a_second: float,
    shares: Sequence[float],
    corners_of: Callable[[np.random.Generator, str], Sequence[complex]],
) -> list[Recording]:
    """Generate `DURATION` seconds of walkers, riders and drivers, split in time.

    Args:
        shares: Of each of SDD's classes.
        corners_of: Draws the corners of a path, as x + iy in metres, for a class of that name.
    """
    count = int(DURATION * arrivals_a_second)
    kind = rng.choice(len(CLASSES), count, p=shares)
    paths = [_smooth(corners_of(rng, CLASSES[each])) for each in kind]
    arrival = rng.integers(settings.steps(DURATION), size=count)
    speed = SPEED[kind] * rng.lognormal(0, 0.17, count)
    radius = np.array(list(settings.classes.values()))[kind]
    step, agent, position = _simulate(paths, arrival, speed, radius, AGILITY[kind], settings)
    recording = Recording.from_rows("demo", settings.dt, step, agent, position, kind[agent])
    return recording.split_in_time()


def _smooth(corners: Sequence[complex]) -> Array:
    points = np.column_stack([np.real(corners), np.imag(corners)])
    return respace(round_corners(respace(points, SPACING), 5), SPACING)


def _simulate(
    paths: list[Array],
    arrival: Array,
    speed: Array,
    radius: Array,
    agility: Array,
    settings: Settings,
) -> tuple[Array, ...]:
    """Move the agents along their paths, and return each row's step, agent and position."""
    last = np.array([len(path) - 1 for path in paths])
    table = np.stack([np.pad(p, ((0, last.max() + 1 - len(p)), (0, 0)), "edge") for p in paths])
    position, target = table[:, 0].copy(), np.full(len(paths), LOOK_AHEAD)
    velocity = _unit(table[:, LOOK_AHEAD] - position) * speed[:, None]
    rows, dt = [], settings.dt
    for step in range(settings.steps(DURATION)):
        here = np.flatnonzero((arrival <= step) & (target <= last))
        rows.append((np.full(len(here), step), here, position[here]))
        to_target = table[here, target[here]] - position[here]
        wanted = _unit(to_target) * speed[here, None]
        force = (wanted - velocity[here]) / 0.6 + _avoid(
            position[here], velocity[here], radius[here]
        )
        size = np.linalg.norm(force, axis=1).clip(min=agility[here])
        velocity[here] += force * (agility[here] / size)[:, None] * dt
        position[here] += velocity[here] * dt
        tangent = _unit(table[here, target[here]] - table[here, target[here] - 1])
        ahead = (to_target * tangent).sum(1) / SPACING
        reach = np.where(target[here] == last[here], 1, LOOK_AHEAD + speed[here] / 2)
        advanced = target[here] + np.ceil(reach - ahead).clip(0, 3).astype(int)
        target[here] = np.minimum(advanced, np.maximum(last[here], target[here] + 1))
    return tuple(np.concatenate(column) for column in zip(*rows, strict=True))


def _avoid(position: Array, velocity: Array, radius: Array) -> Array:
    """(n, 2) m/s², away from where each other agent will be at its closest in the next 3 s."""
    offset, closing = position[:, None] - position, velocity[:, None] - velocity
    when = np.clip(-(offset * closing).sum(-1) / ((closing**2).sum(-1) + 1e-6), 0, 3)
    miss = offset + closing * when[..., None]
    gap = np.linalg.norm(miss, axis=-1) - radius[:, None] - radius
    push = 5 * np.clip(1 - gap / 0.7, 0, 1.5) * np.exp(-when / 1.2)
    return (_unit(miss) * push[..., None]).sum(1)


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector, axis=-1, keepdims=True) + 1e-9)
