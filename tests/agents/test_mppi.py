"""How the room that `mppi` leaves depends on the forecast."""

import torch
from helpers import line, play, staged

from trajsim import Forecast, Predictor


class TwoPlaces(Predictor):
    """Someone will stand just beside the robot's way, with this probability, or else far off."""

    def __init__(self, probability, radius):
        self.probability, self.radius = probability, radius

    def predict(self, history, steps, samples):
        places = torch.tensor([[0.0, 0.3], [0.0, 50.0]])[None, :, None, None]
        position = places.expand(1, 2, history.id.shape[1], steps, 2)
        weight = torch.tensor([[self.probability, 1 - self.probability]])
        radius = torch.full(position.shape[:-1], self.radius)
        return Forecast(position, weight, history.valid, history.dt, radius=radius)


def room_left(probability, radius):
    world = staged("court", {5: (0, line((0, 6), (0, 0), 99))}, (-7, 0), (4, 0), [(7, 0)], 40)
    played = play(world, "mppi", TwoPlaces(probability, radius), steps=20)
    path = torch.cat([seen.robot.position for seen, _, _ in played])
    return (path - torch.tensor([0, 0.3])).norm(dim=1).min()


def test_a_wider_region_gets_more_room_and_an_impossible_future_none():
    assert room_left(0.5, 1.0) > room_left(0.5, 0.0) + 0.2 > 0.75
    assert room_left(0.0, 1.0) < 0.5
