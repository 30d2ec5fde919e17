"""`trajsim.Forecaster`, and the ONNX model, against the predictor in the simulator."""

import json

import numpy as np
import pytest
import torch
from helpers import CPU, random_history
from hypothesis import given
from hypothesis import strategies as st

import trajsim
from trajsim import Forecaster, InputError
from trajsim.data.scenarios import load_scenario
from trajsim.forecasting.deployment import deploy
from trajsim.forecasting.loading import load_predictor

START, VELOCITY = np.array([[0.0, 0], [5, 1]]), np.array([[1.0, 0.5], [-2, 0]])
EPOCH = 1.8e9  # a real clock's seconds


def fed(times, predictor="constant-velocity", **options):
    live = Forecaster(predictor, "roundabout", **options)
    for time in times:
        live.update(EPOCH + time, ["a", 7], START + VELOCITY * time, ["pedestrian", "biker"])
    return live


def straight(now, ahead):
    return START[:, None] + VELOCITY[:, None] * (now + ahead)[:, None]


@given(st.lists(st.floats(0.01, 1.1), min_size=1, max_size=30))
def test_straight_tracks_are_continued_at_any_rate(intervals):
    times = np.cumsum([0, 0.2001, *intervals])
    made = fed(times).forecast()
    assert made.id.tolist() == ["a", 7] and made.newcomers is None
    np.testing.assert_allclose(made.position[0], straight(times[-1], made.time), atol=2e-3)


def test_at_the_predictors_own_step_it_gives_the_predictors_own_forecast(scenario):
    task, live = load_scenario(scenario).task(), Forecaster("joint", scenario)
    history = random_history(task, 1)
    history.seen[0, 1, :5] = history.seen[0, 2, 3:5] = False
    kinds = [task.classes[kind] for kind in history.kind[0]]
    for step in range(task.horizon.observed):
        position = history.position[0, :, step].masked_fill(~history.seen[0, :, step, None], np.nan)
        wind = history.context[0] if task.context else None
        live.update(step * history.dt, np.arange(5), position, kinds, wind)
    made = live.forecast()
    history.seen[0, 2] = True  # a gap counts as seen once it is bridged
    history.position[0, 2, 3:5] = torch.lerp(
        *history.position[0, 2, [2, 5]], torch.tensor([[1 / 3], [2 / 3]])
    )
    with torch.no_grad():
        expected = load_predictor("joint", task, CPU).predict(history, task.horizon.future, 6)
    order = np.argsort(made.id)
    np.testing.assert_allclose(made.position[:, order], expected.position[0], rtol=1e-4, atol=0.02)
    np.testing.assert_allclose(made.own_weight[:, order], expected.own_weight[0], atol=1e-3)
    assert (made.radius[..., -1] > made.radius[..., 0]).all()


def test_one_who_goes_missing_goes_on_with_a_wider_region_and_is_then_forgotten():
    live, present = (fed(np.arange(end) / 10, data="demo") for end in (30, 35))
    for time in np.arange(30, 35) / 10:
        live.update(EPOCH + time, ["a"], START[:1] + VELOCITY[:1] * time, "pedestrian")
    made, expected = live.forecast(), present.forecast()
    np.testing.assert_allclose(made.position, expected.position, atol=1e-3)
    np.testing.assert_allclose(made.radius[:, 0], expected.radius[:, 0], rtol=1e-4)
    assert (made.radius[:, 1] > 1.1 * expected.radius[:, 1]).all()
    live.update(EPOCH + 4.2, [], [], [])
    assert live.forecast().id.tolist() == ["a"]
    live.update(EPOCH + 60, [], [], [])
    assert live.forecast().position.shape == (1, 0, 12, 2) and len(live._tracks.time) == 1


def test_an_empty_place_still_has_newcomers_and_a_plan_is_honoured():
    live = Forecaster("joint", "roundabout", data="demo")
    assert (
        live.forecast().position.shape == (6, 0, 12, 2) and live.forecast().newcomers.rate.sum() > 0
    )
    live, plan = fed([0, 0.4, 0.8], "joint"), [[1.0, 1], [np.nan, np.nan], [1, 2]]
    free, bound = live.forecast(), live.forecast(given={"a": plan})
    np.testing.assert_allclose(bound.position[:, 0, [0, 2]], [[plan[0], plan[2]]] * 6, atol=1e-4)
    assert np.abs(bound.position[:, 1] - free.position[:, 1]).max() > 1e-3
    with pytest.raises(InputError, match="no agent 'b'"):
        live.forecast(given={"b": plan})
    with pytest.raises(InputError, match="cannot be conditioned"):
        fed([0]).forecast(given={"a": plan})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": 0.0}, "not after the last"),
        ({"time": np.nan}, "not after the last"),
        ({"ids": [1, 1]}, "id of its own"),
        ({"positions": [[0, 0, 0]] * 2}, r"shape \(2, 2\)"),
        ({"positions": [[5e6, 0]] * 2}, "site's origin"),
        ({"positions": "here"}, "must be numbers"),
        ({"kinds": "dog"}, "unknown kind 'dog'"),
        ({"wind": [1, 2]}, "air only"),
    ],
)
def test_a_bad_report_is_refused_and_changes_nothing(change, message):
    live, report = fed([0, 0.4]), {"time": EPOCH + 1, "ids": [1, 2], "positions": START}
    with pytest.raises(InputError, match=message):
        live.update(**report | {"kinds": "car"} | change)
    np.testing.assert_allclose(live.forecast().position[0], straight(0.4, live.time), atol=1e-3)


@pytest.mark.parametrize(
    ("predictor", "options", "message"),
    [
        ("oracle", {}, "cannot forecast live"),
        ("joint", {"recording": "x"}, "no effect"),
        ("joint", {"data": "demo", "recording": "x"}, "unknown recording"),
        ("joint", {"forget": -1}, "some seconds"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(predictor, options, message):
    with pytest.raises(InputError, match=message):
        Forecaster(predictor, "roundabout", **options)


def test_the_onnx_model_agrees_with_torch_for_any_number_of_scenes_and_agents(trajsim):
    runtime = pytest.importorskip("onnxruntime")
    assert trajsim("export joint --scenario roundabout --data demo --onnx joint.onnx")[0] == 0
    session = runtime.InferenceSession("joint.onnx")
    _, predictor, task, site = deploy("joint", "roundabout", "demo", None)
    assert json.loads(session.get_modelmeta().custom_metadata_map["trajsim"])["dt"] == 0.4
    for scenes, agents in ((1, 1), (4, 23)):
        history = random_history(task, scenes, agents)
        history.seen[:, 1:2, :4] = history.seen[:, 2:3, 5] = history.seen[:, 3:4] = False
        points = torch.full((scenes, agents, 12, 2), torch.nan)
        points[:, -1, 5] = 3.0
        rows = torch.zeros(scenes, dtype=torch.long)
        places = site._replace(place=site.place[rows], source=site.source[rows])
        with torch.no_grad():
            made = predictor.predict(history._replace(site=places, given=points), 12, 6)
        inputs = {"history": history.position, "seen": history.seen, "kind": history.kind}
        inputs = {name: each.numpy() for name, each in (inputs | {"given": points}).items()}
        expected = made.position, made.weight, made.own_weight, made.radius, *made.newcomers
        for ours, theirs in zip(session.run(None, inputs), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)
    status, _, errors = trajsim("export linear --scenario court --onnx linear.onnx")
    assert status == 2 and "only joint" in errors


def test_a_snapshots_forecast_has_the_same_form():
    simulator = trajsim.Simulator("roundabout")
    now = simulator.snapshot(simulator.reset(seed=0)[0])
    assert type(now.forecast) is type(fed([0]).forecast())
    assert (
        now.forecast.id.tolist() == now.others.id.tolist()
        and (now.forecast.newcomers.rate > 0).all()
    )
    np.testing.assert_allclose(now.forecast.own_weight.sum(0), 1, atol=1e-4)
