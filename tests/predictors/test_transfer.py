"""Weights at another site: which are chosen, which refused, and fine-tuning."""

import pytest
import torch
from helpers import CPU, assert_close, random_history

import trajsim
from trajsim import InputError
from trajsim._util.vectors import rotate
from trajsim.config.settings import Horizon
from trajsim.data.scenarios import load_scenario
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.loading import load_predictor
from trajsim.predictors import checkpoint, training
from trajsim.predictors.joint import Joint
from trajsim.predictors.shipped import WEIGHTS

ROUNDABOUT = load_scenario("roundabout").task()
PLAZA = ROUNDABOUT._replace(name="plaza", classes=("biker", "pedestrian"))
QUICK = {"steps": 20, "batch": 8, "validations": 2, "validation_windows": 32}


def shipped(name):
    return checkpoint.load(WEIGHTS / f"joint.{name}.safetensors")


def futures(model, history):
    return model.predict(history, 12, 6).position.detach()


def fine_tune(out, start="joint.pedestrians", resume=False, **changes):
    options = {"data": "demo", "device": "cpu", "progress": False, "resume": resume}
    return training.train(
        "joint", "roundabout", out, start=start, settings=QUICK | changes, **options
    )


def test_a_new_site_gets_the_ground_weights_with_its_classes_matched_by_name():
    model, history = load_predictor("joint", PLAZA, CPU), random_history(PLAZA)
    assert (model.trained_on["benchmark"], model.task.classes) == ("ground", PLAZA.classes)
    in_sdd_order = history._replace(kind=1 - history.kind)
    assert_close(futures(model, history), futures(shipped("ground"), in_sdd_order))
    assert (futures(model, history) - futures(model, in_sdd_order)).abs().max() > 0.05


def test_the_map_free_forecast_turns_and_moves_with_the_scene():
    def move(position):
        return rotate(position, torch.tensor(0.6), torch.tensor(0.8)) + 50

    model, history = shipped("pedestrians"), random_history(ROUNDABOUT)
    moved = history._replace(position=move(history.position))
    assert_close(futures(model, moved), move(futures(model, history)), 5e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"classes": ("forklift",)}, "--from"), ({"horizon": Horizon(0.5, 8, 12)}, "horizon")],
)
def test_a_site_that_no_weights_fit_is_told_the_alternatives(change, cause):
    with pytest.raises(
        InputError, match=f"{cause}.*constant-velocity.*train predictor joint plaza"
    ):
        load_predictor("joint", PLAZA._replace(**change), CPU)


def test_weights_that_learned_a_map_serve_only_their_site():
    path = WEIGHTS / "joint.sdd-roundabout.safetensors"
    load_predictor(path, ROUNDABOUT, CPU)
    with pytest.raises(InputError, match="learned the map of sdd-roundabout"):
        load_predictor(path, ROUNDABOUT._replace(name="plaza"), CPU)


def test_a_new_map_a_new_class_and_more_futures_leave_the_forecast_as_it_was():
    source, task = shipped("pedestrians"), PLAZA._replace(classes=("pedestrian", "dog"), samples=9)
    model, history = Joint(task, source.scales, source.options).eval(), random_history(task)
    model.inherit(source)
    history.kind.zero_()
    assert_close(model.predict(history, 12, 9).position[:, :6], futures(source, history))
    assert len(model.modes.unique(dim=0)) == 9


def test_a_map_is_inherited_only_at_its_own_site():
    source, history = shipped("sdd-roundabout"), random_history(ROUNDABOUT)
    here, elsewhere = (
        Joint(ROUNDABOUT._replace(name=name, samples=20), source.scales, source.options).eval()
        for name in ("roundabout", "plaza")
    )
    here.inherit(source)
    elsewhere.inherit(source)
    assert_close(futures(here, history), futures(source, history))
    moved = history._replace(position=history.position + 9)
    assert_close(futures(elsewhere, moved), futures(elsewhere, history) + 9, 1e-3)


def test_fine_tuning_gains_and_records_where_it_began(tmp_path):
    run = fine_tune(tmp_path)
    assert run["best_error"] < 0.97 * run["first_error"]
    assert checkpoint.load(tmp_path).trained_on["started_from"] == shipped("pedestrians").trained_on
    assert fine_tune(tmp_path, resume=True) == run


def test_fine_tuning_never_ends_worse_than_it_began(tmp_path):
    run = fine_tune(tmp_path, learning_rate=0.5, steps=4)
    assert (run["best_step"], run["best_error"]) == (0, run["first_error"])
    history = random_history(ROUNDABOUT)
    assert_close(
        futures(checkpoint.load(tmp_path), history), futures(shipped("pedestrians"), history)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "joint.court"}, "with horizon"),
        ({"start": "naive-gru.sdd-roundabout"}, "for naive-gru, not joint"),
        ({"start": "nowhere"}, "no checkpoint at nowhere"),
        ({"width": 32}, "do not fit"),
    ],
)
def test_a_start_that_does_not_fit_is_refused_before_anything_is_written(
    tmp_path, options, message
):
    with pytest.raises(InputError, match=message):
        fine_tune(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_leak_is_found_in_what_a_model_started_from():
    model = shipped("trajnet-sdd")
    model.trained_on["started_from"] = shipped("pedestrians").trained_on
    with pytest.raises(InputError, match="trained on pedestrians, which holds tracks"):
        trajsim.forecast("trajnet-sdd", predictor=model)


def test_the_map_free_weights_never_see_the_roundabout_or_a_video_of_unknown_scale(tmp_path):
    (tmp_path / "labelled").mkdir()
    (tmp_path / "raw").mkdir()
    scales = ""
    for site, certainty in {"gates": 1, "hyang": 0, "deathCircle": 1}.items():
        rows = "".join(f"{step} 1 {10 * step} 0 Biker\n" for step in range(120))
        (tmp_path / f"labelled/stan_{site}_0.txt").write_text(rows)
        scales += f"{site}: {{video0: {{scale: 0.1, certainty: {certainty}}}}}\n"
    (tmp_path / "raw/estimated_scales.yaml").write_text(scales)
    [video] = load_benchmark("pedestrians").load(tmp_path).split("train")
    assert (video.name, video.dt, set(video.kind)) == ("stan_gates_0", 0.4, {1})
    assert video.speed[1:] == pytest.approx(3.0, abs=1e-3)
