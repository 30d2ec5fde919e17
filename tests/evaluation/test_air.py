from dataclasses import replace

import numpy as np
import pytest
from helpers import evaluator_of, line, staged


def flown(tracks, action=(0, 0, 0)):
    world = staged("airspace", tracks, (0, 0, 800), (40, 0, 0), [(4000, 0, 800)], duration=40)
    any_speed = replace(world.settings.route, goal_speed=False)
    world = replace(world, settings=replace(world.settings, route=any_speed))
    evaluator = evaluator_of(world, lambda _: action, None)
    return evaluator.tables(np.array([0]), 1)["episodes"].iloc[0]


@pytest.mark.parametrize(
    ("aside", "above", "near"), [(140, 25, True), (165, 0, False), (0, 35, False)]
)
def test_a_near_mid_air_collision_is_within_500_and_100_feet(aside, above, near):
    episode = flown({5: (0, line((4050, aside, 800 + above), (-100, 0, 0), 99))})
    assert episode["loss_of_separation"] and episode["near_mid_air_collision"] == near
    assert (episode["outcome"], episode["steps"]) == ("collision", 8)  # it is scored until then
    assert episode["time_without_separation"] == pytest.approx(15, abs=2.5)


def test_time_off_the_pattern_is_time_away_from_the_recorded_path():
    assert flown({})[["time_off_pattern", "loss_of_separation"]].tolist() == [0, False]
    climbing = flown({}, (0, 0, 1))  # at 5 m/s it is 100 m above after 21 s
    assert climbing["time"] - climbing["time_off_pattern"] == 20
