"""Generated roundabout traffic: riders go anticlockwise, and walkers either way on the pavement."""

import numpy as np

from trajsim.config.settings import Settings
from trajsim.data.crowd import generate_crowd
from trajsim.datatypes.dataset import Contents

from . import layout

ARRIVALS_A_SECOND = 1.3
SHARES = (0.33, 0.6, 0.03, 0.015, 0.02, 0.005)  # by class
Corners = tuple[complex, ...]


def generate(rng: np.random.Generator, settings: Settings) -> Contents:
    """Generate traffic on the parametric layout, split in time."""
    crowd = generate_crowd(rng, settings, ARRIVALS_A_SECOND, SHARES, _path)
    return Contents(crowd, [layout.parametric()])


def _path(rng: np.random.Generator, kind: str) -> Corners:
    return _walk(rng) if kind == "pedestrian" else _ride(rng, kind)


def _on_arm(arm: int, out: float, left: float) -> complex:
    return complex(out, left) * 1j**arm


def _ride(rng: np.random.Generator, kind: str) -> Corners:
    """A rider's path: in on the right of one arm, anticlockwise, out on the right of another."""
    arm, quarters = int(rng.integers(4)), int(rng.choice([1, 2, 3], p=[0.25, 0.55, 0.2]))
    vehicle = kind in ("cart", "car", "bus")
    lane_in, lane_out = (2.0, 2.0) if vehicle else rng.uniform(0.6, 3.3, 2)
    radius = 7.0 if vehicle else rng.uniform(4.6, 8.0)
    angles = np.linspace(0.7, quarters * np.pi / 2 - 0.7, 4 * quarters) + arm * np.pi / 2
    leave = (arm + quarters) % 4
    return (
        _on_arm(arm, layout.ARM_LENGTHS[arm], lane_in),
        _on_arm(arm, 11, lane_in),
        *radius * np.exp(1j * angles),
        _on_arm(leave, 11, -lane_out),
        _on_arm(leave, layout.ARM_LENGTHS[leave], -lane_out),
    )


def _walk(rng: np.random.Generator) -> Corners:
    """A walker's path: along the pavement and either way round the circle, crossing the arms."""
    arm, quarters = int(rng.integers(4)), int(rng.choice([1, 2], p=[0.4, 0.6]))
    turn, kerb = rng.choice([-1, 1]), rng.uniform(0.7, 2.2)
    side = layout.ROAD_HALF_WIDTH + kerb
    angles = arm * np.pi / 2 + turn * np.linspace(0.75, quarters * np.pi / 2 - 0.75, 3 * quarters)
    leave = (arm + turn * quarters) % 4
    return (
        _on_arm(arm, layout.ARM_LENGTHS[arm], turn * side),
        _on_arm(arm, 12, turn * side),
        *(layout.CIRCLE_RADIUS + kerb) * np.exp(1j * angles),
        _on_arm(leave, 12, -turn * side),
        _on_arm(leave, layout.ARM_LENGTHS[leave], -turn * side),
    )
