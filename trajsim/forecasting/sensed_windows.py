"""A loop's windows as an imperfect sensor shows them, for calibrating under a run's sensing."""

from collections.abc import Sequence

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim.config.settings import Settings
from trajsim.datatypes.recording import Recording
from trajsim.forecasting.windows import Batch, LoopWindows
from trajsim.sensors.sensor import Sensor


class SensedWindows(LoopWindows):
    """Windows whose histories are sensor readings, and futures the truth from the real present.

    A limited range is measured from the window's own agent, which stands in for the robot: it knows
    its own track, and is not scored.
    """

    def __init__(
        self, recordings: Sequence[Recording], settings: Settings, unscored: Sequence[int] = ()
    ) -> None:
        has_range = settings.sensing.range is not None  # then each agent's window is different
        super().__init__(
            recordings, settings.forecast, settings.neighbours, unscored, not has_range
        )
        self.has_range, self.delay = has_range, settings.latency
        self.trail = (self.horizon.observed - 1) * self.stride + 1
        self.sensor = Sensor(settings, self.trail, torch.device("cpu"))

    def batch(self, index: Tensor) -> Batch:
        batch = super().batch(index)
        truth = batch.history
        position, detected = self._readings(index, batch)
        if self.has_range:
            position[:, 0], detected[:, 0] = truth.position[:, 0], True
        seen = truth.seen & detected & detected[..., -1:]
        history = truth._replace(position=position * seen[..., None], seen=seen)
        scored = batch.scored & history.valid[..., None]
        scored[:, 0] &= not self.has_range
        return batch._replace(history=history, scored=scored)

    def _readings(self, index: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """(B, N, H, D) metres as measured, and (B, N, H) whether each was detected."""
        # The sensor reads at every step of the engine, and a history keeps one in `stride`.
        steps = (torch.arange(len(self.sensor.offsets)) // self.stride).clamp(
            max=self.horizon.observed - 1
        )
        tracks = batch.history.filled()[:, :, steps]
        tags = self.timeline.tags[batch.frame].take_along_dim(self.members(index)[:, None], 2)
        key = noise.mix(index, noise.SENSOR)
        read = self.sensor.begin(key, tracks.permute(0, 2, 3, 1), tags, tracks[:, 0])
        kept = slice(0, self.trail, self.stride)
        return read.position[:, kept].permute(0, 3, 1, 2), read.detected[:, kept].mT
