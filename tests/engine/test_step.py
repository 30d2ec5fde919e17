"""Scenes worked out by hand. Episodes begin at step 20 of their recording."""

import numpy as np
import pytest
import torch
from helpers import CPU, demo_world, line, play, staged

from trajsim import Agent, Forecast, Predictor
from trajsim.datatypes.state import NOBODY, OUTCOMES


class Coast(Agent):
    def act(self, observation):
        return torch.zeros_like(observation.robot.position)


def ending(world, agent=Coast):
    """(step, outcome, transition) of the step that ends the episode."""
    for step, (_, _, transition) in enumerate(play(world, agent, steps=120), start=1):
        if transition.outcome.item():
            return step, OUTCOMES[transition.outcome.item()], transition
    raise AssertionError("it never ended")


def on_court(tracks, velocity=(5, 0), **options):
    return staged("court", tracks, (0, 0), velocity, [(9.2, 0)], **options)


def test_paths_that_cross_between_two_steps_collide_at_once_with_the_penalty():
    crossing = line(
        (1.25, -22.5 * 3), (0, 3), 40
    )  # 1.5 m short at step 2, and 1.5 m past at step 3
    step, outcome, transition = ending(on_court({5: (0, crossing)}))
    assert (step, outcome, transition.struck.item()) == (3, "collision", 5)
    assert transition.reward.item() < -0.9 and transition.cost.item() == 1


@pytest.mark.parametrize(
    ("track", "velocity", "at_fault"),
    [
        ((0, line((3, 0), (0, 0), 60)), (5, 0), True),
        ((0, line((-23, 0), (1, 0), 60)), (5, 0), False),  # struck from behind
        ((0, line((12, 0), (-0.5, 0), 60)), (0.1, 0), False),  # standing still
    ],
)
def test_fault(track, velocity, at_fault):
    _, outcome, transition = ending(on_court({5: track}, velocity))
    assert (outcome, transition.at_fault.item()) == ("collision", at_fault)


def test_one_who_appears_too_near_cannot_be_hit_until_once_clear():
    sudden = line((3, 0), (0, 0), 8)
    assert ending(on_court({5: (22, sudden)}))[1] == "success"
    touches = [
        step.excused.item() for *_, step in play(on_court({5: (22, sudden)}), Coast, steps=9)
    ]
    assert 1 <= sum(touches) <= 4
    # Left behind, it then runs the robot down.
    chasing = np.vstack([sudden, line((3, 0), (0, 0), 3), line((3, 0), (1.2, 0), 20)])
    assert ending(on_court({5: (22, chasing)}))[1] == "collision"


@pytest.mark.parametrize(
    ("tracks", "options"),
    [
        ({5: (0, line((3, 0), (0, 0), 60), 2)}, {}),  # the ball
        ({5: (0, line((3, 0), (0, 0), 60))}, {"hidden": 5}),  # the agent that is replaced
        ({5: (0, line((3, 0), (0, 0), 22))}, {}),  # it has left
        (
            {5: (0, line((1, 5), (0, 0), 22)), 6: (22, line((1, -5), (0, 0), 9))},
            {},
        ),  # one slot, two agents
    ],
)
def test_what_is_not_there_cannot_be_hit(tracks, options):
    step, outcome, transition = ending(on_court(tracks, **options))
    assert (step, outcome, transition.struck.item()) == (18, "success", NOBODY)


def test_bounds_and_time_limit():
    assert ending(on_court({}, velocity=(0, 6)))[:2] == (14, "out_of_bounds")  # 7.62 + 0.5 m
    assert ending(on_court({}, velocity=(1, 0)))[:2] == (25, "timeout")


@pytest.mark.parametrize(("above", "outcome"), [(90, "collision"), (110, "success")])
def test_aircraft_are_separated_by_height(above, outcome):
    oncoming = {5: (0, line((1500, 300, 400 + above), (-100, 0, 0), 60))}
    assert (
        ending(staged("airspace", oncoming, (-1500, 0, 400), (32, 0, 0), [(0, 0, 395)]))[1]
        == outcome
    )


def test_a_landing_needs_every_gate_and_the_runways_heading():
    assert (
        ending(
            staged("airspace", {}, (-1500, 0, 400), (40, 0, 0), [(-900, 800, 400), (0, 0, 395)])
        )[1]
        == "timeout"
    )
    assert (
        ending(staged("airspace", {}, (1500, 0, 400), (-40, 0, 0), [(0, 0, 395)]))[1] == "timeout"
    )


def test_the_nearest_are_seen_in_order_but_contact_is_with_everyone():
    escort = {i: (0, line((-10 - 0.01 * i, 1 + 0.05 * i), (0.5, 0), 60)) for i in range(20)}
    bullet = {99: (0, line((0.25, -164), (0, 8), 60))}
    observation, _, transition = next(play(on_court(escort | bullet), Coast))
    assert observation.others.id[0].tolist() == list(range(16))
    torch.testing.assert_close(
        observation.others.velocity[0], torch.tensor([[5.0, 0]] * 16), atol=1e-3, rtol=0
    )
    assert transition.struck.item() == 99


class Spy(Predictor):
    """Forecasts that everyone is at x = their id, and keeps what it was shown."""

    def __init__(self):
        self.shown = []

    def predict(self, history, steps, samples):
        self.shown.append(history)
        return Forecast.certain(
            history.id[..., None, None].float().expand(-1, -1, steps, 2), history
        )


def test_predictors_see_the_robot_in_place_of_the_replaced_agent():
    spy, tracks = Spy(), {5: (0, line((0, 3), (0, 0), 60)), 6: (17, line((0, 4), (0.1, 0), 60))}
    list(play(on_court(tracks, hidden=5), Coast, spy, steps=4))
    assert len(spy.shown) == 3  # at steps 0, 2 and 4
    history = spy.shown[-1]
    assert history.id[history.valid].tolist() == [6, -7, NOBODY]
    np.testing.assert_allclose(
        history.position[0, -1, history.seen[0, -1], 0], [-1, 0, 1, 2], atol=1e-5
    )
    np.testing.assert_allclose(
        history.position[0, 0, history.seen[0, 0], 0], [0.1, 0.3, 0.5, 0.7], atol=1e-5
    )


def test_a_forecast_ages_follows_its_agent_and_leaves_newcomers_going_straight():
    tracks = {
        5: (0, line((1, 3), (0, 0), 60)),
        6: (0, line((1, 45), (0, -2), 60)),
        7: (21, line((0, 6), (1, 0), 9)),
    }
    first, second, third = (seen for seen, _, _ in play(on_court(tracks), Coast, Spy(), steps=3))
    assert first.others.id[0, :2].tolist() == [5, 6] and second.others.id[0, :3].tolist() in (
        [5, 6, 7],
        [6, 5, 7],
    )
    assert [seen.forecast_age.item() for seen in (first, second, third)] == pytest.approx(
        [0, 0.1, 0]
    )
    assert second.forecast.position[0, 0, :3, 0, 0].tolist() == [
        *second.others.id[0, :2].tolist(),
        0,
    ]
    assert (
        third.forecast.position[0, 0, :3, 0, 0].tolist()
        == third.others.id[0, :3].tolist()
        == [6, 5, 7]
    )


@pytest.mark.parametrize("predictor", ["oracle", "constant-velocity"])
def test_futures_are_on_time_whatever_the_forecasts_age(predictor):
    seconds = torch.tensor([0, 0.05, 0.1, 0.3, 1.0])
    for seen, _, _ in play(
        on_court({5: (0, line((0, 3), (0.2, 0), 26))}), Coast, predictor, steps=4
    ):
        expected = seen.others.position[0, 0, 0] + 2 * seconds
        torch.testing.assert_close(
            seen.futures(seconds)[0, 0, 0, :, 0], expected, atol=1e-4, rtol=0
        )


def test_a_step_changes_nothing_in_place(scenario):
    engine, index = demo_world(scenario).engine(CPU, history=False), torch.arange(4)
    state, action = (
        engine.reset(index, index, index),
        torch.ones(4, engine.settings.robot.dimensions),
    )
    first, second = engine.step(state, action), engine.step(state, action)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(state, engine.reset(index, index, index), rtol=0, atol=0)


@pytest.mark.parametrize(("share", "landed"), [(0.98, True), (1.02, False)])
def test_a_landing_that_is_too_fast_is_no_landing(share, landed):
    speed = share * demo_world("airspace").settings.route.goal_speed
    world = staged("airspace", {}, (-1500, 0, 400), (speed, 0, 0), [(0, 0, 395)])
    assert (ending(world)[1] == "success") == landed
