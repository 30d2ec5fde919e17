"""Traffic of your own: everyone waits while the robot is just ahead, and then goes on, late.

trajsim evaluate roundabout --traffic examples/traffic_model.py:Polite
"""

import trajsim


class Polite(trajsim.TrafficModel):
    memory_size = 1  # the steps by which each agent has fallen behind its recording
    keeps_to_recording = True

    def __init__(self, distance=3.0):
        self.distance = distance  # metres

    def step(self, traffic):
        lag = traffic.memory[..., 0].long()  # (B, S)
        move = traffic.recorded(lag) - traffic.position  # (B, S, D)
        to_robot = traffic.robot.position[:, None] - traffic.position
        ahead = (move * to_robot).sum(-1) > 0.7 * move.norm(dim=-1) * to_robot.norm(dim=-1)
        lag = lag + (ahead & (to_robot.norm(dim=-1) < self.distance))
        return traffic.recorded(lag), lag[..., None].float()
