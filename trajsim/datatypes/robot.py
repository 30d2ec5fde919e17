"""The state of the controlled robot, and what it can be asked to do."""

from typing import NamedTuple

from torch import Tensor

STOPPED = 0.2  # m/s: anything slower counts as standing still


class Robot(NamedTuple):
    """The state of a batch of robots, in the world frame."""

    position: Tensor  # (..., D) metres
    velocity: Tensor  # (..., D) m/s
    heading: Tensor  # (...) radians anticlockwise from +x; the x axis of the robot's frame
    extra: Tensor | None = None  # (..., E) further state of its Dynamics, such as a steering angle


class Command(NamedTuple):
    """A wanted motion, which `Dynamics.steer` turns into an action."""

    course: Tensor  # (...) radians, world frame
    speed: Tensor  # (...) m/s over the ground
    climb: Tensor  # (...) m/s; ignored on the ground
