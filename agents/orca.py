"""Optimal reciprocal collision avoidance (van den Berg et al.), by pyrvo. It uses no forecast."""

from functools import lru_cache

import numpy as np
import shapely

from trajsim._util.errors import missing_extra
from trajsim.datatypes.arrays import Array
from trajsim.interfaces.agent import Setup, check_on_the_ground
from trajsim.interfaces.numpy_planner import Planner
from trajsim.interfaces.snapshot import Snapshot

try:
    import pyrvo
except ModuleNotFoundError:
    raise missing_extra("orca") from None

NOWHERE = (1e7, 1e7)


class Orca(Planner):
    """The ORCA planner, for robots on the ground.

    Args:
        margin: The gap to keep, in personal spaces.
        horizon: How far it looks ahead, in planning horizons.
        haste: Its preferred speed, in recorded paces.
    """

    reads_regions = False

    def __init__(self, margin: float = 1.0, horizon: float = 0.25, haste: float = 1.3) -> None:
        self.margin, self.horizon, self.haste = margin, horizon, haste
        super().__init__(_Episode(margin, horizon, haste))

    def start(self, setup: Setup) -> None:
        check_on_the_ground("orca", setup.settings)
        super().start(setup)


class _Episode:
    def __init__(self, margin: float, horizon: float, haste: float) -> None:
        self.margin, self.horizon, self.haste = margin, horizon, haste

    def reset(self, now: Snapshot) -> None:
        settings, top = now.settings, now.limits.max_speed
        self.simulator = simulator = pyrvo.RVOSimulator()
        simulator.set_time_step(now.dt)
        for wall in _walls(now.free_space, settings.map.cell):
            simulator.add_obstacle(wall)
        simulator.process_obstacles()
        # Bounds apply to the robot's centre, so it is small and the others take on its size.
        seconds, size = self.horizon * settings.planning.horizon, settings.map.cell
        self.room = now.radius + self.margin * settings.contact.personal_space - size
        reach = 2 * top * seconds
        simulator.add_agent((0, 0), reach, settings.neighbours, seconds, seconds / 3, size, top)
        for _ in range(settings.neighbours):  # once: `clear_agents` leaves dangling pointers
            simulator.add_agent(NOWHERE, 0, 0, 1, 1e-3, 0, 0)

    def act(self, now: Snapshot) -> Array:
        simulator, others = self.simulator, now.others
        positions = [now.position.tolist(), *others.position.tolist()]
        for agent in range(simulator.get_num_agents()):
            where = positions[agent] if agent < len(positions) else NOWHERE
            simulator.set_agent_position(agent, tuple(where))
        for agent, velocity in enumerate([now.velocity.tolist(), *others.velocity.tolist()]):
            simulator.set_agent_velocity(agent, tuple(velocity))
        for agent, radius in enumerate(others.radius.tolist(), start=1):
            simulator.set_agent_radius(agent, radius + self.room)
        simulator.set_agent_pref_velocity(0, tuple((now.route_velocity * self.haste).tolist()))
        simulator.do_step()
        chosen = simulator.get_agent_velocity(0)
        # ORCA leaves half of each manoeuvre to the other, who may do none of it.
        return now.steer(2 * np.array([chosen.x, chosen.y]) - now.velocity)


@lru_cache(maxsize=16)
def _walls(free_space: shapely.Geometry, tolerance: float) -> list[list[tuple[float, float]]]:
    """The edges of free space as obstacles. Those run anticlockwise, so the outer one clockwise."""
    parts = shapely.orient_polygons(free_space.simplify(tolerance), exterior_cw=True)
    rings = shapely.get_rings(shapely.get_parts(parts))
    return [ring.coords[:-1] for ring in rings]
