"""Optimal reciprocal collision avoidance (van den Berg et al.), by pyrvo. It uses no forecast."""

from functools import lru_cache

import numpy as np
import shapely

from trajsim.agent import Planner, Setup, check_on_the_ground
from trajsim.data.recording import Array
from trajsim.errors import missing_extra
from trajsim.snapshot import Snapshot

try:
    import pyrvo
except ModuleNotFoundError:
    raise missing_extra("orca") from None


class Orca(Planner):
    """`margin` is in personal spaces, `horizon` in planning horizons, `haste` in recorded paces."""

    def __init__(self, margin: float = 1.0, horizon: float = 0.5, haste: float = 1.3) -> None:
        super().__init__(_Episode(margin, horizon, haste))

    def start(self, setup: Setup) -> None:
        check_on_the_ground("orca", setup.settings)
        super().start(setup)


class _Episode:
    def __init__(self, margin: float, horizon: float, haste: float) -> None:
        self.margin, self.horizon, self.haste = margin, horizon, haste

    def reset(self, now: Snapshot) -> None:
        self.simulator = pyrvo.RVOSimulator()
        self.simulator.set_time_step(now.dt)
        for wall in _walls(now.free_space, now.settings.map.cell):
            self.simulator.add_obstacle(wall)
        self.simulator.process_obstacles()

    def act(self, now: Snapshot) -> Array:
        simulator, others, top = self.simulator, now.others, now.limits.max_speed
        seconds = self.horizon * now.settings.planning.horizon
        simulator.clear_agents()
        # Bounds apply to the robot's centre, so it is a point and the others have its size too.
        own = (2 * top * seconds, len(others.id), seconds, seconds / 3, now.settings.map.cell, top)
        robot = simulator.add_agent(_pair(now.position), *own, _pair(now.velocity))
        room = now.radius + self.margin * now.settings.contact.personal_space - own[4]
        for position, velocity, radius in zip(
            others.position, others.velocity, others.radius, strict=True
        ):
            simulator.add_agent(_pair(position), 0, 0, 1, 1e-3, radius + room, 0, _pair(velocity))
        simulator.set_agent_pref_velocity(robot, _pair(now.route_velocity * self.haste))
        simulator.do_step()
        chosen = simulator.get_agent_velocity(robot)
        # ORCA leaves half of each manoeuvre to the other, who may do none of it.
        return now.steer(2 * np.array([chosen.x, chosen.y]) - now.velocity)


@lru_cache(maxsize=16)
def _walls(free_space: shapely.Geometry, tolerance: float) -> list[list[tuple[float, float]]]:
    """Obstacles run anticlockwise, so the outer edge of free space runs clockwise."""
    parts = shapely.orient_polygons(free_space.simplify(tolerance), exterior_cw=True)
    rings = shapely.get_rings(shapely.get_parts(parts))
    return [[_pair(point) for point in shapely.get_coordinates(ring)[:-1]] for ring in rings]


def _pair(vector: Array) -> tuple[float, float]:
    return float(vector[0]), float(vector[1])
