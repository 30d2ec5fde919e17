"""planner.cpp, in Python. The two give the same run."""

import math

from trajsim import debug


class Planner:
    def __init__(self, gain=4.0):
        self.gain = gain

    def act(self, now):
        x, y = 1.3 * now.route_velocity.astype(float)
        here, others = now.position.astype(float), now.others
        closing = others.velocity - now.velocity.astype(float)
        for (dx, dy), (ux, uy), radius in zip(
            others.position - here, closing, others.radius.tolist(), strict=True
        ):
            when = min(max(-(dx * ux + dy * uy) / (ux * ux + uy * uy + 1e-9), 0.0), 1.5)
            dx, dy = dx + when * ux, dy + when * uy
            apart = math.sqrt(dx * dx + dy * dy) + 1e-9
            push = self.gain * max(radius + now.radius + 0.6 - apart, 0.0) / apart
            x, y = x - push * dx, y - push * dy
            if push > 0:
                debug.disc(here + (dx, dy), 0.3, "red")
        debug.log(speed=math.sqrt(x * x + y * y))
        return now.steer([x, y])
