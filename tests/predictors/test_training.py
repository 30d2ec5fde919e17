import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import CPU

import trajsim
from trajsim import InputError
from trajsim._util.tensor_files import read_tensors, write_tensors
from trajsim.config import registry
from trajsim.data.scenarios import load_scenario
from trajsim.forecasting.loading import load_predictor
from trajsim.predictors import checkpoint, training
from trajsim.predictors.learned import LearnedPredictor
from trajsim.predictors.papers import tables, text
from trajsim.predictors.shipped import WEIGHTS

LEARNED = [
    name
    for name, path in registry.PREDICTORS.items()
    if issubclass(registry.load(path), LearnedPredictor)
]
QUICK = {"steps": 12, "batch": 8, "validations": 3, "validation_windows": 8}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Pairs of walkers who slow down steadily, so that constant velocity overshoots."""
    folder, rng, rows = (
        tmp_path_factory.mktemp("data") / "trajnet-sdd",
        np.random.default_rng(0),
        [],
    )
    for agent in range(100):
        step = np.arange(22)
        x = rng.uniform(-3, 3) + rng.uniform(0.8, 1.2) * np.cumsum(0.88**step)
        y = np.full(22, rng.uniform(-3, 3))
        rows += zip(agent // 2 * 22 + step, [agent] * 22, x, y, strict=True)
    folder.mkdir()
    np.savetxt(folder / "walkers.txt", rows)
    return folder


def train(name, out, folder, **options):
    return training.train(
        name, "trajnet-sdd", out, data=folder, device="cpu", progress=False, **options
    )


@pytest.mark.parametrize("name", LEARNED)
def test_every_model_learns(name, folder, tmp_path):
    recurrent = hasattr(checkpoint.find_model(name).Options, "rollouts")
    settings = QUICK | ({"steps": 25, "rollouts": 1, "width": 32} if recurrent else {"steps": 70})
    train(name, tmp_path, folder, settings=settings | {"learning_rate": 5e-3, "validations": 1})
    ours, straight = (
        trajsim.forecast("trajnet-sdd", predictor=p, data=folder)
        for p in (tmp_path, "constant-velocity")
    )
    assert ours["scene_min_ade"] < 0.5 * straight["scene_min_ade"]


def test_an_interrupted_training_resumes_to_the_same_weights(folder, tmp_path, monkeypatch):
    train("joint", tmp_path / "whole", folder, settings=QUICK)
    learn, calls = training.Descent.__call__, iter(range(6))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(
            training.Descent, "__call__", lambda *arguments: (next(calls), learn(*arguments))
        )
        train("joint", tmp_path / "cut", folder, settings=QUICK)
    with pytest.raises(InputError, match="--resume"):
        train("joint", tmp_path / "cut", folder, settings=QUICK)
    with pytest.raises(InputError, match="was trained with seed"):
        train("joint", tmp_path / "cut", folder, settings=QUICK, resume=True, seed=1)
    train("joint", tmp_path / "cut", folder, settings=QUICK, resume=True)
    whole, cut = (
        read_tensors(tmp_path / name / "resume.safetensors")[0] for name in ("whole", "cut")
    )
    torch.testing.assert_close(whole, cut, rtol=0, atol=0)


def test_training_stops_early_and_keeps_the_best(folder, tmp_path, monkeypatch):
    errors = iter([3.0, 1.0, 2.0, 2.0, 0.0])
    monkeypatch.setattr(training.Validation, "errors", lambda *_: [next(errors)] * 3)
    run = train("joint", tmp_path, folder, settings=QUICK | {"validations": 6, "patience": 2})
    assert (run["step"], checkpoint.load(tmp_path).trained_on["step"]) == (8, 4)
    assert [(point["step"], point["scene_min_ade"]) for point in run["curve"]][:2] == [
        (2, 3),
        (4, 1),
    ]


def test_partial_windows_give_way_to_whole_ones(folder, tmp_path, monkeypatch):
    whole = []
    monkeypatch.setattr(
        training.Descent,
        "__call__",
        lambda _, __, batch, *rest: whole.append(bool(batch.known[:, 0].all())),
    )
    train("joint", tmp_path, folder, settings=QUICK | {"steps": 60, "partial": 1.0})
    assert sum(whole[:20]) < 8 and sum(whole[-20:]) > 12


def test_unknown_settings_are_refused_before_anything_is_written(folder, tmp_path):
    with pytest.raises(InputError, match="widht: unknown setting"):
        train("joint", tmp_path / "out", folder, settings={"widht": 3})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(WEIGHTS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_shipped_weights_load_and_say_what_they_were_trained_on(path):
    model = checkpoint.load(path)
    assert path.stem == f"{model.name}.{model.task.name}"
    assert model.trained_on["data"] == model.trained_on["dataset"] != "demo"


def test_a_checkpoint_for_another_step_or_dimension_is_refused():
    with pytest.raises(InputError, match="trained for court, with horizon"):
        load_predictor(WEIGHTS / "joint.court.safetensors", load_scenario("roundabout").task(), CPU)


def test_a_model_with_no_weights_names_the_command_that_trains_it():
    with pytest.raises(InputError, match="trajsim train predictor dag-net court"):
        load_predictor("dag-net", load_scenario("court").task(), CPU)


def test_damaged_and_foreign_checkpoints_are_refused(tmp_path):
    good, path = WEIGHTS / "joint.court.safetensors", tmp_path / "model.safetensors"
    tensors, header = read_tensors(good)
    for write, message in [
        (lambda: path.write_bytes(good.read_bytes()[:5000]), "damaged"),
        (lambda: torch.save(tensors, path), "damaged"),
        (
            lambda: write_tensors(path, tensors, header | {"model": "os:system"}),
            "not a known model",
        ),
        (lambda: write_tensors(path, tensors, header | {"unit": "ft"}), "unit"),
        (lambda: write_tensors(path, tensors, header | {"options": {"width": 32}}), "do not fit"),
    ]:
        write()
        with pytest.raises(InputError, match=message):
            checkpoint.load(path)


def test_a_run_resumes_with_its_own_schedule_after_the_recipe_has_changed(folder, tmp_path):
    first = train("joint", tmp_path, folder, settings=QUICK)
    assert train("joint", tmp_path, folder, resume=True)["schedule"] == first["schedule"]


def test_futures_differ_by_about_as_much_as_the_truth_does(tmp_path):
    """Lone walkers go straight while they are observed, and then turn left or right."""
    rng, step, rows = np.random.default_rng(0), np.arange(20), []
    for agent in range(300):
        y = rng.choice([-0.3, 0.3]) * (step - 7).clip(0)
        rows += zip(agent // 2 * 20 + step, [agent] * 20, 0.5 * step, y + agent % 2, strict=True)
    (data := tmp_path / "trajnet-sdd").mkdir()
    np.savetxt(data / "fork.txt", rows)
    settings = QUICK | {"steps": 40, "width": 16, "validations": 1, "learning_rate": 0.01}
    train("vrnn", tmp_path / "out", data, settings=settings)
    score = trajsim.forecast("trajnet-sdd", predictor=tmp_path / "out", data=data)
    assert score["agent_min_ade"] < 0.5 * score["most_likely_ade"]


def test_a_gru_keeps_the_temperature_with_the_least_energy_score(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(
        training.Validation, "energy", lambda _, model: abs(model.options.temperature - 0.6)
    )
    train("naive-gru", tmp_path, folder, settings=QUICK | {"steps": 3})
    assert checkpoint.load(tmp_path).options.temperature == 0.6


def test_a_table_is_written_and_finished_rows_are_not_done_again(folder, tmp_path, monkeypatch):
    rows = (
        tables.Row("Ours", "joint", ("0.5 / 1.0", ""), repeated=True),
        tables.Row("Still", "stationary", learns=False),
    )
    monkeypatch.setitem(tables.TABLES, "small", tables.Table("Small", ("trajnet-sdd",), rows))
    monkeypatch.setenv("TRAJSIM_DATA", str(folder.parent))
    budget = tables.Budget.of(steps=10)
    assert next(tables.complete(["small"], tmp_path, budget, 2)).row.title == "Ours"
    rest = tables.complete(["small"], tmp_path, budget, 2)
    assert [(cell.row.title, cell.seed) for cell in rest] == [("Still", 0), ("Ours", 1)]
    stored = (tmp_path / "trajnet-sdd/joint.1/result.json").read_text()
    assert json.loads(stored)["training"]["step"] == 10 and str(tmp_path.parent) not in stored

    monkeypatch.setitem(tables.TABLES, "small", tables.Table("", ("trajnet-sdd", "trajair"), rows))
    still = json.loads((tmp_path / "trajnet-sdd/stationary.0/result.json").read_text())["score"]
    markdown = text.write(["small"], tmp_path, 2)
    assert f"| Still | {still['scene_min_ade']:.3f} / " in markdown
    assert "±" in markdown and "0.5 / 1.0" in markdown and "Miss rate" in markdown
    assert (tmp_path / "tables.csv").read_text().count(",all,") == 3
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="trained for 10 updates, not 5 minutes"):
        list(tables.complete(["small"], tmp_path, tables.Budget.of(minutes=5), 2))


def test_a_long_training_goes_on_eager_if_compiling_fails(folder, tmp_path, monkeypatch):
    settings = QUICK | {"steps": 3, "width": 16}
    expected = train("vrnn", tmp_path / "eager", folder, settings=settings)["best_error"]
    monkeypatch.setattr(training, "STEPS_THAT_REPAY_COMPILING", 1)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: Mock(side_effect=OSError("no headers")))
    with pytest.warns(UserWarning, match="no headers") as caught:
        run = train("vrnn", tmp_path / "tried", folder, settings=settings)
    assert len(caught) == 1 and run["best_error"] == expected
