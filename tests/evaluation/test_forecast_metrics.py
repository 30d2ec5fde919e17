import math

import numpy as np
import pytest
import torch
from scipy import stats

import trajsim
from trajsim import Forecast, InputError
from trajsim._util.intervals import mean_interval, rate_interval
from trajsim.forecasting import metrics
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.windows import Batch
from trajsim.predictors import checkpoint
from trajsim.predictors.shipped import WEIGHTS


def test_scene_and_agent_best_of_k_by_hand():
    error = torch.tensor([[[1.0, 5.0], [4.0, 1.0], [3.0, 3.0]]])  # three futures of two agents
    assert metrics.best_of_samples(error, by_scene=True).tolist() == [[4, 1]]
    assert metrics.best_of_samples(error, by_scene=False).tolist() == [[1, 1]]
    assert metrics.likeliest(error, torch.tensor([[0.2, 0.3, 0.5]])).tolist() == [[3, 3]]
    assert metrics.likeliest(error, torch.tensor([[0.4, 0.4, 0.2]])).tolist() == [[2.5, 3]]


def test_likelihood_is_that_of_the_distribution_sampled():
    torch.manual_seed(0)
    made = Forecast(
        2 * torch.randn(1, 20_000, 1, 1, 2), torch.full((1, 20_000), 1 / 20_000), None, 1.0
    )
    scored = torch.ones(1, 1, 1, dtype=torch.bool)
    batch = Batch(None, torch.tensor([[[[1.0, 0.0]]]]), scored, scored, None, None)
    assert metrics.surprise(made, batch).item() == pytest.approx(
        math.log(math.tau * 4) + 1 / 8, abs=0.08
    )


def test_forecast_agents_collide_between_steps_too():
    paths = torch.tensor(
        [[[-1.0, 0], [1, 0]], [[5, 5], [5, 6]], [[0, -1], [0, 1]], [[5, 5], [5, 6]]]
    )
    known = torch.tensor([[True, True, True, False]])[..., None].expand(-1, -1, 2)
    assert metrics.collides(paths[None, None], known, (0.2, None)).tolist() == [
        [[True, False, True, False]]
    ]


def test_a_benchmark_by_hand(tmp_path):
    """In the test part, one walker keeps going and one stops dead after eight steps."""
    rows = [(t, 1, t, 0) for t in range(100)] + [(t, 2, min(t, 87), 5) for t in range(80, 100)]
    np.savetxt(tmp_path / "walk.txt", rows)
    result = trajsim.forecast("trajnet-sdd", predictor="constant-velocity", data=tmp_path)
    assert (result["windows"], result["tracks"], result["unit"], result["miss_rate"]) == (
        1,
        2,
        "m",
        0.5,
    )
    assert (result["scene_min_ade"], result["agent_min_fde"], result["nll"]) == (3.25, 6, None)
    assert result["by_horizon"]["error"] == [step / 2 for step in range(1, 13)]
    oracle = trajsim.forecast("trajnet-sdd", predictor="oracle", data=tmp_path)
    assert (oracle["scene_min_ade"], oracle["looks_ahead"]) == (0, True)


def test_a_model_is_not_scored_on_videos_that_it_was_trained_on():
    model = checkpoint.load(WEIGHTS / "joint.trajnet-sdd.safetensors")
    model.trained_on |= {"dataset": "sdd", "benchmark": "roundabout"}
    with pytest.raises(InputError, match="holds tracks that trajnet-sdd tests on"):
        trajsim.forecast("trajnet-sdd", predictor=model)


def test_intervals_cover_the_truth_when_episodes_are_correlated():
    rng, stretch, covered = np.random.default_rng(0), np.repeat(np.arange(12), 40), 0
    for _ in range(200):
        low, high = mean_interval(rng.normal(size=12)[stretch] + rng.normal(size=480), stretch)
        covered += low < 0 < high
    assert 180 <= covered <= 198


def test_a_perfect_score_still_has_an_interval_and_one_stretch_has_none():
    low, high = rate_interval(np.ones(100, bool), np.arange(100) % 10)
    assert (low, high) == pytest.approx((100 / (100 + stats.norm.ppf(0.975) ** 2), 1))
    assert rate_interval(np.ones(100, bool), np.zeros(100)) is None


def test_the_baseline_gets_as_many_futures_as_the_model_has_and_its_likeliest_is_straight():
    joint, straight = (
        trajsim.forecast("airspace", data="demo", split="val", predictor=name, samples=samples)
        for name, samples in (("joint", 20), ("constant-velocity", 6))
    )
    assert joint["samples"] == 6 and joint["baseline"] == straight["baseline"]
    assert joint["baseline"]["most_likely_ade"] == pytest.approx(straight["most_likely_ade"])


def test_a_loop_is_scored_on_each_scene_once():
    benchmark = load_benchmark("court")
    windows = benchmark.windows(benchmark.load("demo"), "val")
    assert len(windows) == len(windows.frame.unique()) > 1000
