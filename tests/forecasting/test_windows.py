"""Windows as a torch Dataset and as files; predictions from elsewhere; and plots."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import trajsim
from trajsim import InputError
from trajsim.forecasting.exchange import write_windows

OPTIONS = {"data": "demo", "windows": 40}


def test_a_plain_data_loader_gives_the_windows_padded_alike(scenario):
    windows = trajsim.windows(scenario, "val", data="demo")
    horizon, dimensions = windows.task.horizon, windows.task.dimensions
    batch = next(iter(DataLoader(windows, 8, True, generator=torch.Generator().manual_seed(0))))
    assert batch["history"].shape == (8, windows.agents, horizon.observed, dimensions)
    assert batch["future"].shape == (8, windows.agents, horizon.future, dimensions)
    assert (
        not batch["history"][~batch["seen"]].any() and not (batch["scored"] & ~batch["known"]).any()
    )
    alone = windows[int(batch["window"][3]) - windows.first_id]
    torch.testing.assert_close(alone, {name: values[3] for name, values in batch.items()})
    assert windows[-1]["window"] == windows.first_id + len(windows) - 1
    with pytest.raises(IndexError):
        windows[len(windows)]


@pytest.fixture
def predictions(tmp_path):
    """Constant velocity, worked out from an exported file alone, with the windows reversed."""
    write_windows(trajsim.windows("airspace", "test", data="demo"), tmp_path / "windows.npz", 40)
    with np.load(tmp_path / "windows.npz") as file:
        now, seen = file["history"][:, :, -1], file["seen"][..., -2, None]
        move, steps = (now - file["history"][:, :, -2]) * seen, np.arange(1, 21)[:, None]
        position = now[:, :, None] + move[:, :, None] * steps
        return {"window": file["window"][::-1], "position": position[::-1, None]}


def scored(arrays, folder, **options):
    np.savez(folder / "made.npz", **arrays)
    return trajsim.forecast("airspace", predictions=folder / "made.npz", **OPTIONS | options)


def test_predictions_from_a_file_score_as_the_same_predictor_does(predictions, tmp_path):
    ours = trajsim.forecast("airspace", predictor="constant-velocity", **OPTIONS)
    theirs = scored(predictions, tmp_path)
    assert theirs["tracks"] == ours["tracks"] > 0 and theirs["coverage"] is None
    assert theirs["scene_min_fde"] == pytest.approx(ours["scene_min_fde"], rel=1e-4)
    two = np.concatenate([0 * predictions["position"], predictions["position"]], 1)
    weighted = scored(predictions | {"position": two, "weight": [[0.1, 0.9]] * 40}, tmp_path)
    assert weighted["most_likely_ade"] == pytest.approx(ours["most_likely_ade"], rel=1e-4)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda a: a, {"split": "val"}, "other windows|expected"),
        (lambda a: a, {"windows": None}, "lacks"),
        (lambda a: a, {"samples": 3}, "no effect"),
        (lambda a: {k: v[1:] for k, v in a.items()}, {}, "lacks 1 of the 40"),
        (lambda a: a | {"window": np.arange(40)}, {}, "other windows"),
        (lambda a: a | {"window": a["window"][[0] * 40]}, {}, "twice"),
        (lambda a: a | {"position": a["position"][:, 0]}, {}, r"expected \(W, K"),
        (lambda a: a | {"position": a["position"] * np.nan}, {}, "not finite"),
        (lambda a: a | {"weight": np.full((40, 1), 2)}, {}, "not probabilities"),
        (lambda a: a | {"weights": np.ones((40, 1))}, {}, "holds window, position, weights"),
        (lambda a: a | {"weight": np.array([{}])}, {}, "not an .npz file of numbers"),
        (lambda a: a | {"format": 2}, {}, "has format 2"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(predictions, tmp_path, spoil, options, message):
    with pytest.raises(InputError, match=message):
        scored(spoil(predictions), tmp_path, **options)


def test_the_commands_write_windows_and_plots_and_replace_nothing(trajsim):
    export = "export court --data demo --windows 5 --npz w.npz"
    assert trajsim(export)[0] == 0 and np.load("w.npz")["future"].shape[0] == 5
    assert trajsim(export)[0] == trajsim(f"{export} --overwrite --scenario court")[0] == 2
    assert "holds" in trajsim("forecast court --data demo --predictions w.npz")[2]
    plot = "plot court --data demo --predictor joint,social-patternn -o w.png --window"
    assert trajsim(f"{plot} 999999")[0] == 2 and not Path("w.png").exists()
    assert trajsim(f"{plot} 30")[0] == 0 and np.asarray(Image.open("w.png")).std() > 10
    assert trajsim(f"{plot} 30")[0] == 2


def test_a_plot_has_a_panel_for_each_predictor_and_names_what_it_shows():
    windows = trajsim.windows("airspace", "test", data="demo")
    figure = trajsim.plot_window(windows, 20, ["joint", "social-patternn", "oracle"])
    assert figure.axes[2].get_title() == "oracle (looks ahead): agent best ADE 0.00 m"
    assert {"pattern", "sub-goal", "entrance"} < {t.get_text() for t in figure.legends[0].texts}
