"""Generated campus traffic: two paths that cross in a square. Most people keep to the right."""

import numpy as np
from shapely import Polygon, box

from trajsim.config.settings import Settings
from trajsim.data.crowd import generate_crowd
from trajsim.data.videos import Ground
from trajsim.datatypes.recording import Recording

ARRIVALS_A_SECOND = 0.9
SHARES = (0.62, 0.34, 0.03, 0.01, 0.0, 0.0)  # by class
HALF_WIDTH, SQUARE, ARM = 3.0, 7.0, 24.0  # metres, of a path and from the centre


def ground() -> Ground:
    """The paths and the square."""
    paths = box(-60, -HALF_WIDTH, 60, HALF_WIDTH) | box(-HALF_WIDTH, -60, HALF_WIDTH, 60)
    paved = (paths | box(-SQUARE, -SQUARE, SQUARE, SQUARE)).buffer(2).buffer(-2)
    return Ground(paved, Polygon(), box(-ARM, -ARM, ARM, ARM))


def generate(rng: np.random.Generator, settings: Settings) -> list[Recording]:
    """Generate traffic, split in time."""
    return generate_crowd(rng, settings, ARRIVALS_A_SECOND, SHARES, _path)


def _path(rng: np.random.Generator, kind: str) -> list[complex]:
    """In along one arm and out along another. Riders keep nearer to the middle than walkers."""
    arm, quarters = int(rng.integers(4)), int(rng.choice([1, 2, 3], p=[0.25, 0.5, 0.25]))
    most = HALF_WIDTH - (0.5 if kind == "pedestrian" else 1.2)
    lane_in, lane_out = rng.normal(0.4 * most, 0.55 * most, 2).clip(-most, most)
    way_in = [complex(out, lane_in) * 1j**arm for out in (ARM, SQUARE)]
    return way_in + [complex(out, -lane_out) * 1j ** (arm + quarters) for out in (SQUARE, ARM)]
