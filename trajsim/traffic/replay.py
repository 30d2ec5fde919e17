"""Traffic that repeats its recording."""

from torch import Tensor

from trajsim.interfaces.traffic import Traffic, TrafficModel


class Replay(TrafficModel):
    """Traffic that is where the recording has it, whatever the robot does."""

    keeps_to_recording = True

    def step(self, traffic: Traffic) -> tuple[Tensor, None]:
        return traffic.recorded(), None
