"""A robot of your own: a scooter whose handlebar takes time to turn.

trajsim evaluate roundabout --robot examples/dynamics.py:Scooter
"""

import numpy as np
import torch
from gymnasium import spaces

import trajsim


class Scooter(trajsim.Dynamics):
    """Action: acceleration in m/s², and the handlebar's rate in rad/s. Extra state: its angle."""

    max_speed, acceleration, extra_size = 7.0, 2.5, 1
    action_space = spaces.Box(np.float32([-4, -3]), np.float32([2.5, 3]))
    wheelbase, lock = 0.9, 0.7  # metres; radians

    def step(self, robot, action, dt):
        speed = (robot.velocity.norm(dim=-1) + action[..., 0] * dt).clamp(0, self.max_speed)
        angle = (robot.extra[..., 0] + action[..., 1] * dt).clamp(-self.lock, self.lock)
        heading = robot.heading + speed * angle.tan() / self.wheelbase * dt
        velocity = speed[..., None] * torch.stack([heading.cos(), heading.sin()], -1)
        position = robot.position + (robot.velocity + velocity) * (dt / 2)
        return trajsim.Robot(position, velocity, heading, angle[..., None])

    def steer(self, robot, command, dt):
        speed, error = robot.velocity.norm(dim=-1), command.course - robot.heading
        turn_rate = torch.atan2(error.sin(), error.cos()) / 0.6  # to be on course in 0.6 s
        angle = torch.atan2(turn_rate * self.wheelbase, speed)
        push, turn = (command.speed - speed) / dt, (angle - robot.extra[..., 0]) / dt
        return torch.stack([push.clamp(-4, 2.5), turn.clamp(-3, 3)], -1)
