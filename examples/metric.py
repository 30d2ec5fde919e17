"""Metrics of your own: a class, and a plain function.

trajsim evaluate roundabout --metric examples/metric.py:Cornering,examples/metric.py:top_speed
"""

import numpy as np

import trajsim


class Cornering(trajsim.Metric):
    name, title, unit = "cornering", "Hardest cornering", "m/s²"

    def measure(self, episode):
        turn_rate = np.diff(np.unwrap(episode.heading)) / episode.dt
        return np.abs(turn_rate * np.linalg.norm(episode.velocity[1:, :2], axis=1)).max()


def top_speed(episode):
    return np.linalg.norm(episode.velocity, axis=1).max()
