from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, demo_world, evaluator_of, random_history, recording_of

import trajsim
from trajsim.config.options import Options
from trajsim.episodes.world import World
from trajsim.evaluation import coverage
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.calibration import Calibrated, calibrate
from trajsim.predictors.baselines import Oracle, Stationary


def random_walks(seed, split):
    """Each step is Gaussian: 0.1 m on each axis for class 0, and 0.3 m for class 1."""
    rng = np.random.default_rng(seed)
    walks = {
        agent: (agent * 3, rng.normal(0, (0.1, 0.3)[agent % 2], (40, 2)).cumsum(0), agent % 2)
        for agent in range(400)
    }
    return recording_of(walks, 0.4, split=split)


def calibrated(predictor, split="val"):
    dataset = replace(demo_world("roundabout").dataset, recordings=[random_walks(0, split)])
    return calibrate(predictor, load_benchmark("roundabout"), dataset, 6, CPU)


def test_radii_are_the_known_quantiles_by_class_and_step():
    factors = calibrated(Stationary()).factors
    rayleigh = np.sqrt(-2 * np.log(0.1) * np.arange(1, 13))
    np.testing.assert_allclose(factors[:2], [0.1 * rayleigh, 0.3 * rayleigh], rtol=0.1)
    assert (factors[0] < factors[5]).all() and (factors[5] < factors[1]).all()  # never seen


def test_only_the_proportions_of_a_spread_matter():
    class Unsure(Stationary):
        def __init__(self, scale):
            self.scale = scale

        def predict(self, history, steps, samples):
            made = super().predict(history, steps, samples)
            spread = self.scale * (1 + history.id % 3)[:, None, :, None]
            return made._replace(spread=spread.expand_as(made.position[..., 0]))

    history = random_history(load_benchmark("roundabout").task)
    history = history._replace(kind=torch.zeros_like(history.kind))
    ours, theirs = (calibrated(Unsure(s)).predict(history, 12, 6).radius for s in (1.0, 50.0))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(ours[0, 0, 1], 2 * ours[0, 0, 0])


def test_the_oracle_is_sure_and_test_data_is_never_fitted_on():
    assert not calibrated(Oracle()).factors.any()
    assert isinstance(calibrated(Stationary(), "test"), Stationary)


@pytest.mark.parametrize("predictor", ["constant-velocity", "joint"])
def test_regions_hold_nine_in_ten_of_traffic_that_they_were_not_fitted_on(scenario, predictor):
    result = trajsim.forecast(scenario, data="demo", predictor=predictor, windows=300)
    assert result["windows"] == 300 and result["coverage"] == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(
    "sensing",
    [
        {"noise": 0.2},
        {"latency": 0.8},
        {"dropout": 0.8},
        {"range": 4.0},
        {"noise": 0.1, "latency": 0.4, "dropout": 0.3, "range": 15.0},
    ],
    ids=str,
)
def test_regions_hold_nine_in_ten_under_the_runs_sensing(sensing):
    world = World.load(Options("roundabout", sensing=sensing))
    evaluator = evaluator_of(world, "blind", "constant-velocity")
    evaluator.agent.reads_regions = True
    rollout = evaluator.begin(np.arange(len(world.suite)), len(world.suite))
    rollout.finish()
    assert coverage.of_rollout(rollout) == pytest.approx(0.9, abs=0.04)


def test_a_sensor_that_sees_nobody_gives_no_regions():
    world = World.load(Options("court", sensing={"dropout": 1.0}))
    assert not isinstance(evaluator_of(world, "mppi", "constant-velocity").calibrated, Calibrated)
