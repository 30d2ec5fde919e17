"""Bad forecasts and failed compiles get the same verdict on a GPU as on the CPU."""

import warnings
from unittest.mock import Mock, patch

import gymnasium as gym
import numpy as np
import pytest
import torch

import trajsim
from pretend_gpu.commands import command
from pretend_gpu.graphs import Graph
from pretend_gpu.tracing import no_compiling

pytestmark = pytest.mark.pretend_gpu
DEVICES = ("cpu", "cuda")


class Still(trajsim.Predictor):
    """Everyone stays where they are."""

    capturable = True

    def predict(self, history, steps, samples):
        position = history.filled()[:, :, -1:].expand(-1, -1, steps, -1)
        return self.spoil(trajsim.Forecast.certain(position, history), history)


class Spoilt(Still):
    """One field is multiplied by a factor: in a loop from step 2 on, and always outside one."""

    def __init__(self, field="weight", factor=np.nan):
        self.field, self.factor = field, factor

    def spoil(self, made, history):
        made = made._replace(spread=torch.ones_like(made.position[..., 0]))
        value = getattr(made, self.field)
        late = torch.ones_like(history.key) > 0 if history.step is None else history.step >= 2
        late = late.view(-1, *[1] * (value.ndim - 1))
        return made._replace(**{self.field: torch.where(late, value * self.factor, value)})


class Waiting(Still):
    """It is not as capturable as it says."""

    def spoil(self, made, history):
        assert history.valid.any()
        return made


BAD_WEIGHTS = [("weight", np.nan, "not finite"), ("weight", 0.5, "sum to 1")]
BAD_LENGTHS = [("position", np.inf, "not finite"), ("spread", np.nan, "not finite")]


@pytest.mark.parametrize(("field", "factor", "message"), BAD_WEIGHTS)
def test_a_bad_forecast_is_refused_open_loop(field, factor, message):
    for device in DEVICES:
        with (
            warnings.catch_warnings(action="ignore"),
            pytest.raises(trajsim.InputError, match=message),
        ):
            spoilt = Spoilt(field, factor)
            trajsim.forecast("court", data="demo", predictor=spoilt, windows=4, device=device)


@pytest.mark.parametrize(("field", "factor", "message"), BAD_WEIGHTS + BAD_LENGTHS)
def test_a_bad_forecast_stops_an_environment_at_that_step(field, factor, message):
    for how in ({"device": "cpu"}, {}, {"compile": True}):
        with no_compiling():
            env = gym.make_vec(
                "trajsim/Court-v0", 2, split="test", predictor=Spoilt(field, factor), **how
            )
        env.reset(seed=0)
        env.step(np.zeros((2, 2)))
        with pytest.raises(trajsim.InputError, match=message):
            env.step(np.zeros((2, 2)))


def test_nan_weights_are_an_error_and_never_a_collision():
    for device in DEVICES:
        with pytest.warns(UserWarning, match="no regions"):
            run = trajsim.evaluate("court", predictor=Spoilt(), episodes=1, device=device)
        assert run.episodes["outcome"].tolist() == ["error"]
        assert "not finite" in run.episodes["error"][0]


def test_weights_that_do_not_sum_to_one_end_an_evaluation():
    for device in DEVICES:
        with pytest.raises(trajsim.InputError, match="sum to 1"):
            trajsim.evaluate(
                "court", agent="ppo", predictor=Spoilt(factor=2), episodes=2, device=device
            )


def test_a_bad_forecast_cannot_drive_traffic():
    options = {"split": "test", "predictor": None, "traffic": f"learned:{__file__}:Spoilt"}
    for how in ({"device": "cpu"}, {"compile": True}):
        with no_compiling():
            env = gym.make_vec("trajsim/Court-v0", 2, **options, **how)
        env.reset(seed=0)
        with pytest.raises(trajsim.InputError, match="not finite"):
            for _ in range(3):
                env.step(np.zeros((2, 2)))


def test_a_failed_compile_falls_back_once_and_changes_no_result():
    def rewards(count, **how):
        env = gym.make_vec("trajsim/Court-v0", count, split="test", predictor="linear", **how)
        env.reset(seed=0)
        return [env.step(np.ones((count, 2)))[1][:2] for _ in range(2)]

    broken = Mock(side_effect=RuntimeError("Triton is broken"))
    with patch("torch.compile", return_value=broken), pytest.warns(UserWarning) as caught:
        found = rewards(1024)
    assert broken.call_count == len(caught) == 1 and "Triton is broken" in str(caught[0].message)
    np.testing.assert_allclose(found, rewards(2, device="cpu"), atol=1e-5)


def test_a_failed_compile_that_was_asked_for_ends_the_command():
    broken = Mock(side_effect=RuntimeError("Triton is broken"))
    with patch("torch.compile", return_value=broken):
        status, errors = command("evaluate court --predictor none --episodes 4 --compile")
    assert status == 2 and "error: compiling failed" in errors and broken.call_count == 1


def test_a_step_that_cannot_be_captured_runs_without_a_graph():
    with no_compiling():
        env = gym.make_vec(
            "trajsim/Court-v0", 1024, split="test", predictor=Waiting(), neighbours=2
        )
    env.reset(seed=0)
    replays = Graph.replays
    with pytest.warns(UserWarning, match="CUDA graph") as caught:
        for _ in range(2):
            env.step(np.zeros((1024, 2)))
    assert len(caught) == 1 and Graph.replays == replays
