"""Predictors for one scene at a time: a function, and a class with state.

trajsim evaluate court --predictor examples/numpy_predictors.py:slowing
trajsim evaluate court --predictor examples/numpy_predictors.py:Smoothed
"""

import numpy as np


def slowing(tracks):
    """(N, F, D): everyone goes straight, and tires."""
    travelled = 5 * tracks.time[-1] * (1 - np.exp(-tracks.time / (5 * tracks.time[-1])))
    return tracks.position[:, None] + tracks.velocity[:, None] * travelled[:, None]


class Smoothed:
    """Constant velocity, filtered over the episode so far."""

    def __init__(self):
        self.velocities = {}

    def predict(self, tracks):
        for id, velocity in zip(tracks.id, tracks.velocity, strict=True):
            self.velocities[id] = 0.7 * velocity + 0.3 * self.velocities.get(id, velocity)
        smoothed = np.array([self.velocities[id] for id in tracks.id])
        return tracks.position[:, None] + smoothed[:, None] * tracks.time[:, None]
