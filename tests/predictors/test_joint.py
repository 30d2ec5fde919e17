"""What `joint` does for a planner: spreads, probabilities, and coping with a poor sensor."""

import copy
from functools import cache

import pytest
import torch
from helpers import CPU, assert_close, random_history

from trajsim._util.trees import take_rows
from trajsim.datatypes.forecast import miss
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.loading import load_predictor
from trajsim.predictors import augment, conditions, features
from trajsim.predictors.validation import Validation


@cache
def loop(scenario):
    """The shipped model, and windows of demo traffic."""
    benchmark = load_benchmark(scenario)
    windows = benchmark.windows(benchmark.load("demo"), "val")
    model = load_predictor("joint", benchmark.task, CPU).requires_grad_(False)
    return model, windows.batch(windows.spread(64))


def predict(model, history, samples=6):
    return model.predict(history, model.task.horizon.future, samples)


def test_gaps_are_crossed_in_a_straight_line_and_a_late_start_stands_still():
    history = random_history(load_benchmark("roundabout").task, 1, 2)
    history.position[0, 0] = torch.arange(8.0)[:, None].square()
    history.seen[0, 0] = torch.tensor([0, 0, 1, 0, 0, 1, 0, 1])
    history.seen[0, 1, -1] = False
    history.position[~history.seen] = torch.nan
    past = features.bridged(history)
    assert past[0, 0, :, 0].tolist() == pytest.approx([4, 4, 4, 11, 18, 25, 37, 49])
    assert not past[0, 1].any()


def test_a_lost_detection_hardly_moves_the_forecast(scenario):
    model, batch = loop(scenario)
    seen = batch.history.seen.clone()
    whole, seen[..., -2] = seen.all(-1), False
    clear, gappy = (
        predict(model, batch.history._replace(seen=s)) for s in (batch.history.seen, seen)
    )
    moved = miss(gappy.position - clear.position).mean((1, 3))[whole]
    assert moved.median() < 0.08 * model.scales.travel


def test_the_spread_tells_large_misses_from_small(scenario):
    model, batch = loop(scenario)
    made, whole = predict(model, batch.history), batch.scored.all(-1)
    assert made.spread.shape == made.position.shape[:-1] and (made.spread > 0).all()
    missed, nearest = miss(made.position - batch.future[:, None]).mean(-1).min(1)
    expected = made.spread.mean(-1).gather(1, nearest[:, None])[:, 0]
    surest, *_, least_sure = missed[whole][expected[whole].argsort()].chunk(3)
    assert least_sure.mean() > 1.2 * surest.mean()


def test_a_newcomer_has_a_wider_spread(scenario):
    model, batch = loop(scenario)
    seen = batch.history.seen.clone()
    followed, seen[:, 0, :-1] = seen[:, 0].all(-1), False
    before, after = (
        predict(model, batch.history._replace(seen=s)).spread[followed, :, 0, 1].mean()
        for s in (batch.history.seen, seen)
    )
    assert after > 1.3 * before


def test_fewer_futures_are_the_likeliest_with_their_own_spreads():
    model, batch = loop("roundabout")
    history = take_rows(batch.history, slice(1))
    every, two = predict(model, history), predict(model, history, 2)
    likeliest = every.weight[0].topk(2).indices
    assert_close(two.position, every.position[:, likeliest])
    assert_close(two.spread, every.spread[:, likeliest])


def test_order_and_padding_change_nothing_and_it_traces_as_one_graph():
    model, _ = loop("airspace")
    history, order = random_history(model.task), [3, 0, 4, 2, 1]
    history.seen[:, 1, :3] = history.seen[:, 2, 4:6] = False
    names = ("position", "seen", "id", "kind")
    padded = history._replace(**{name: getattr(history, name)[:, [*order, 0]] for name in names})
    padded.seen[:, -1] = False
    padded.position[~padded.seen] = torch.nan
    plain = predict(model, history)
    tracing = torch.compile(model.predict, fullgraph=True, backend="eager")
    model.has_bfloat16 = True
    rounded = tracing(history, 20, 6).position
    assert 0 < (rounded - plain.position).abs().mean() < 0.01 * model.scales.travel
    model.has_bfloat16 = False
    traced = tracing(padded, 20, 6)
    assert_close(traced.position[:, :, :-1], plain.position[:, :, order], 0.05)
    assert_close(traced.spread[:, :, :-1], plain.spread[:, :, order], 0.05)
    assert_close(traced.weight, plain.weight)


def test_a_poor_sensor_spoils_only_the_past_and_never_hides_the_present():
    torch.manual_seed(0)
    _, batch = loop("court")
    clean, spoiled = batch.history, augment.degrade(batch, 0.5, step=1.0)
    lost, noise = clean.seen & ~spoiled.history.seen, spoiled.history.position - clean.position
    assert torch.equal(spoiled.future, batch.future) and not lost[..., -1].any()
    for touched in (lost.flatten(1).any(1), noise.flatten(1).any(1)):
        assert 0.25 < touched.float().mean() < 0.75
    assert noise.flatten(1).std(1).max() < 1.2 * augment.MOST_NOISE


def test_the_fitted_temperature_undoes_overconfidence():
    benchmark, model = load_benchmark("airspace"), copy.deepcopy(loop("airspace")[0])
    windows = benchmark.windows(benchmark.load("demo"), "val")
    validation = Validation(windows, 256, torch.ones(20), in_loop=True)
    model.temper(validation.temperature(model))
    calibrated = validation.temperature(model)
    model.temper(0.5)
    assert validation.temperature(model) == pytest.approx(2 * calibrated, rel=0.1)


def test_own_weights_foretell_each_agents_nearest_future_better_than_the_scenes(scenario):
    model, batch = loop(scenario)
    made, whole = predict(model, batch.history), batch.scored.all(-1)
    error = miss(made.position - batch.future[:, None]).mean(-1)
    own, shared = ((error * w).sum(1)[whole] for w in (made.own_weight, made.weight[..., None]))
    assert_close(made.own_weight.sum(1), torch.ones_like(error[:, 0]))
    assert own.mean() < shared.mean()


def test_a_destination_is_reached_and_shows_the_way_there(scenario):
    model, batch = loop(scenario)
    whole, points = batch.scored.all(-1), torch.full_like(batch.future, torch.nan)
    free = predict(model, batch.history)
    assert_close(predict(model, batch.history._replace(given=points)), free)
    points[whole, -1] = batch.future[whole, -1]
    bound = predict(model, batch.history._replace(given=points))
    before, after = (miss(m.position - batch.future[:, None]).mean(1)[whole] for m in (free, bound))
    assert after[:, -1].max() < 1e-3 * model.scales.travel and after.mean() < 0.5 * before.mean()


def test_training_reveals_only_true_points_and_scores_nobody_who_is_fully_given():
    torch.manual_seed(0)
    _, batch = loop("court")
    revealed = conditions.reveal(batch, 0.5)
    shown = ~revealed.history.given[..., 0].isnan()
    assert torch.equal(revealed.history.given[shown], batch.future[shown])
    assert 0.25 < shown.flatten(1).any(1).float().mean() < 0.75 and not (shown & ~batch.known).any()
    assert shown.all(-1).any() and not revealed.scored[shown.all(-1)].any()
