"""A predictor with two futures: everyone keeps going, or everyone slows down.

trajsim evaluate court --predictor examples/predictor.py:GoOrSlow
"""

import torch

import trajsim


class GoOrSlow(trajsim.Predictor):
    def predict(self, history, steps, samples):
        now, move = history.filled()[:, :, -1], history.displacements()[:, :, -1]  # (B, N, D)
        decay = now.new_tensor([1.0, 0.85])[:samples, None]
        travelled = (decay ** torch.arange(steps, device=now.device)).cumsum(1)  # (K, F) in moves
        position = now[:, None, :, None] + move[:, None, :, None] * travelled[:, None, :, None]
        return trajsim.Forecast.sampled(position, history)
