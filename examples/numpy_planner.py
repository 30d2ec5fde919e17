"""A NumPy planner with state: of some velocities near the route's, it takes the safest.

trajsim evaluate court --agent examples/numpy_planner.py:Planner
"""

import numpy as np


class Planner:
    def reset(self, now):
        self.last = now.velocity

    def act(self, now):
        velocities = now.route_velocity * (1.3 + now.rng.normal(0, 0.2, (64, 1)))
        velocities[:, :2] += now.rng.normal(0, 0.2 * now.limits.max_speed, (64, 2))
        soon = now.forecast.time < 0.6 * now.settings.planning.horizon
        ours = now.position + velocities[:, None] * now.forecast.time[soon, None]  # (64, F, D)
        theirs = now.forecast.position[:, :, soon]  # (K, N, F, D)
        apart = np.linalg.norm(ours[:, None, None] - theirs, axis=-1).min((2, 3), initial=1e9)
        risk = (1 - apart / (4 * now.radius)).clip(0) @ now.forecast.weight
        risk += now.clearance(ours).min(1) < 0
        detour = np.linalg.norm(velocities - (1.3 * now.route_velocity + self.last) / 2, axis=1)
        self.last = velocities[(risk + 0.3 * detour / now.limits.max_speed).argmin()]
        return now.steer(self.last)
