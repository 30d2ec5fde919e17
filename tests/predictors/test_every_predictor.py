"""What must hold for every predictor, in two dimensions and in three."""

from functools import cache

import pytest
import torch
from helpers import CPU, assert_close, random_history

import trajsim
from trajsim._util.trees import take_rows, to_device
from trajsim.config import registry
from trajsim.data.scenarios import load_scenario
from trajsim.forecasting.checks import checked_forecast
from trajsim.predictors import checkpoint, vrnn
from trajsim.predictors.layers import GruCell
from trajsim.predictors.learned import LearnedPredictor, Scales

NAMES = [name for name in registry.PREDICTORS if name != "oracle"]
LEARNED = [
    name for name in NAMES if issubclass(registry.load(registry.PREDICTORS[name]), LearnedPredictor)
]


@cache
def untrained(name, scenario):
    task, kind = load_scenario(scenario).task(), registry.load(registry.PREDICTORS[name])
    if name not in LEARNED:
        return kind(), task
    torch.manual_seed(0)
    scales = Scales(150, 1500, 2000, 600) if scenario == "airspace" else Scales(0.5, 4, 8)
    return kind(task, scales, kind.Options()).eval(), task


@pytest.fixture(
    params=[(name, scenario) for name in NAMES for scenario in ("roundabout", "airspace")],
    ids="-".join,
)
def case(request):
    """A function from a history to its forecast, and a history with short tracks."""
    model, task = untrained(*request.param)
    history = random_history(task)
    history.seen[:, 1, :-1] = history.seen[:, 2, :3] = False

    @torch.no_grad()
    def predict(history):
        made = checked_forecast(model, history, task.horizon.future, 3)
        assert_close(made.weight.sum(1), torch.ones(len(made.weight)))
        return made.position / (150 if task.dimensions == 3 else 1)

    return predict, history


def agents(history, index):
    return history._replace(
        **{name: getattr(history, name)[:, index] for name in ("position", "seen", "id", "kind")}
    )


def test_permuting_agents_permutes_forecasts(case):
    predict, history = case
    order = [3, 0, 4, 2, 1]
    assert_close(predict(agents(history, order)), predict(history)[:, :, order], 1e-3)


def test_junk_in_masked_places_changes_nothing(case):
    predict, history = case
    padded = agents(history, [0, 1, 2, 3, 4, 0, 0])
    padded.seen[:, 5:] = False
    padded.position[~padded.seen] = torch.nan
    assert_close(predict(padded)[:, :, :5], predict(history), 1e-3)


def test_alone_equals_batched(case):
    predict, history = case
    assert_close(predict(take_rows(history, slice(1, 2))), predict(history)[1:], 1e-3)


def test_newcomers_gaps_and_lone_agents_give_finite_forecasts_with_no_spike(case):
    predict, history = case
    history.seen[:, 0, -2] = False
    history.position[:, 0, -2] = 1e6
    for each in (history, agents(history, [1])):
        assert predict(each).diff(dim=3).norm(dim=-1).max() < 30


@pytest.mark.parametrize("name", NAMES)
def test_capturable_predictors_read_no_values(name):
    model, task = untrained.__wrapped__(name, "airspace")
    history = to_device(random_history(task), "meta")
    model = model.to("meta") if name in LEARNED else model
    if model.capturable:
        assert model.predict(history, 2, 2).position.is_meta
    else:
        with pytest.raises((NotImplementedError, RuntimeError)):
            model.predict(history, 2, 2)


@pytest.mark.parametrize("name", LEARNED)
def test_a_checkpoint_reloads_to_identical_forecasts_and_runs_in_the_loop(name, tmp_path):
    model, task = untrained(name, "airspace")
    checkpoint.save(model, path := tmp_path / "model.safetensors")
    ours, theirs = (
        each.predict(random_history(task), 20, 6) for each in (model, checkpoint.load(path).to(CPU))
    )
    assert torch.equal(ours.position, theirs.position)
    assert (
        trajsim.evaluate("airspace", agent="blind", predictor=path, episodes=1).summary[
            "forecast_ade"
        ]
        > 0
    )


def test_baselines_by_hand():
    history = random_history(load_scenario("roundabout").task(), 1, 1)
    time = torch.arange(-7.0, 4)
    track = torch.stack([time**2, 2 * time], 1)
    history.position[0, 0] = track[:8]
    expected = {
        "linear": track[8:],
        "stationary": torch.zeros(3, 2),
        "constant-velocity": time[8:, None] * torch.tensor([-1, 2]),
    }
    for name, future in expected.items():
        assert_close(
            untrained(name, "roundabout")[0].predict(history, 3, 5).position[0, 0, 0], future
        )
    step = (
        untrained("constant-velocity-sampled", "roundabout")[0]
        .predict(history, 1, 2000)
        .position[0, :, 0, 0]
    )
    turned = torch.view_as_complex(step.contiguous()) / complex(-1, 2)
    assert_close(turned.abs(), torch.ones(2000))
    assert turned.angle().rad2deg().std().item() == pytest.approx(25, abs=1.5)


def test_social_patternn_shows_its_patterns_and_sub_goals():
    model, task = untrained("social-patternn", "roundabout")
    made = model.predict(random_history(task), 12, 3)
    assert made.patterns.shape == (2, 3, 5, 12, 6, 2)
    assert torch.equal(made.sub_goals, made.patterns[..., -1, :])
    assert (made.patterns[..., 0, :] - made.position).norm(
        dim=-1
    ).max() < 0.5  # both are the next step


@pytest.mark.parametrize("name", LEARNED)
def test_only_social_models_heed_the_others(name):
    model, task = untrained(name, "roundabout")
    history = random_history(task)
    together, alone = (
        model.predict(each, 12, 2).position[:, :, 0] for each in (history, agents(history, [0]))
    )
    assert torch.allclose(together, alone, atol=1e-4) == (name in ("vrnn", "patternn", "naive-gru"))


@pytest.mark.parametrize("name", LEARNED)
def test_a_history_unlike_those_of_training_is_refused(name):
    model, task = untrained(name, "roundabout")
    history = random_history(task)
    shorter = history._replace(position=history.position[:, :, 1:], seen=history.seen[..., 1:])
    for given, steps, cause in [
        (history._replace(dt=0.1), 12, "0.4 s apart; it was given 8 in 2-D, 0.1 s apart"),
        (shorter, 12, "it was given 7 in 2-D"),
        (history, 13, "1 to 12 steps, not 13"),
    ]:
        with pytest.raises(trajsim.InputError, match=cause):
            model.predict(given, steps, 3)


def test_the_gru_cell_is_torchs():
    ours, signal, hidden = GruCell(5, 7), 3 * torch.randn(4, 5), torch.randn(4, 7)
    assert_close(ours(signal, hidden), torch.nn.GRUCell.forward(ours, signal, hidden), 1e-5)


def test_a_recurrent_model_forecasts_many_scenes_as_it_does_few(monkeypatch):
    model, task = untrained("social-patternn", "roundabout")
    history = random_history(task, 5)
    whole = model.predict(history, 4, 3)
    monkeypatch.setattr(vrnn, "AGENTS_IN_CACHE", 30)
    assert_close(model.predict(history, 4, 3).patterns, whole.patterns, 1e-4)
