"""What a predictor is told of a place: precedents, entrances and clearance."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from helpers import CPU, assert_close, line, recording_of

from trajsim._util.trees import take_rows
from trajsim.config.settings import Symmetry
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.layout import Layout, bake
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.loading import load_predictor
from trajsim.forecasting.survey import survey
from trajsim.forecasting.windows import LoopWindows
from trajsim.predictors import augment

TASK = load_benchmark("ground").task
CORNER = np.vstack([line([-20, 0], [1, 0], 20), line([0, 0], [0, 1], 20)])  # east, then north


def place(path=CORNER, later=CORNER):
    """Ten riders take the path in `train`, 20 steps apart, and ten more take `later` in `test`."""
    parts = [
        recording_of({i: (20 * i, way + 0.05 * i, 1) for i in ids}, 0.4, split=split)
        for split, way, ids in (("train", path, range(10)), ("test", later, range(10, 20)))
    ]
    layouts = [Layout(shapely.box(-25, -25, 25, 25))]
    return Dataset("corner", parts, layouts, bake(layouts, 0.5))


def precedents(dataset, position, move, ids=(99,)):
    site = survey(dataset, TASK, CPU).site(dataset.recordings[:1])
    return site.precedents(torch.tensor([[position]]), torch.tensor([[move]]), torch.tensor([ids]))


def test_precedents_are_distinct_tracks_that_passed_here_going_this_way():
    found = take_rows(precedents(place(), [-4.0, 0.2], [1.0, 0.0]), (0, 0))
    assert found.valid.all() and len(found.position[:, 1].unique()) == 8
    assert (found.position - torch.tensor([-4, 0.2])).norm(dim=1).max() < 1.5
    assert_close(found.move, torch.tensor([1.0, 0]).expand(8, 2))
    assert (found.travelled[:, -1] - torch.tensor([4, 8])).norm(dim=1).max() < 2
    assert not precedents(place(), [-4.0, 0.2], [-1.0, 0.0]).valid.any()
    assert not precedents(place(), [-15.0, 15.0], [1.0, 0.0]).valid.any()


def test_the_scenes_own_agents_set_no_precedent_and_nor_does_the_test_split():
    assert not precedents(place(), [-4.0, 0.2], [1.0, 0.0], range(10)).valid.any()
    ours, theirs = (survey(each, TASK, CPU).tables for each in (place(), place(later=-CORNER)))
    assert_close(ours, theirs, 0)


def test_entrances_are_where_tracks_began_at_the_rate_that_they_did():
    dataset = place()
    made = take_rows(survey(dataset, TASK, CPU).site(dataset.recordings[1:]).newcomers(), 0)
    assert made.rate.count_nonzero() == 1
    assert made.rate[0] == pytest.approx(9 / (220 * 0.4))  # the first was there from the start
    assert_close(
        (made.position[0], made.velocity[0]), torch.tensor([[-19.75, 0.25], [2.5, 0]]).unbind()
    )


def test_a_place_with_no_train_split_has_only_its_map():
    dataset = replace(place(), recordings=place().recordings[1:])
    site = survey(dataset, TASK, CPU).site(dataset.recordings)
    assert (
        not site.newcomers().rate.any() and not precedents(dataset, [-4.0, 0], [1.0, 0]).valid.any()
    )
    assert_close(site.clearance(torch.tensor([[[20.0, 0], [26, 0]]])), torch.tensor([[5.0, -1]]))


def windows_at(dataset, frames):
    windows = LoopWindows(dataset.split("test"), TASK.horizon, 16)
    windows.site = survey(dataset, TASK, CPU).site(windows.recordings)
    return windows.batch(torch.isin(windows.frame, torch.tensor(frames)).nonzero()[:, 0])


def test_the_site_moves_with_a_scene_that_training_has_moved():
    def read(batch):
        history = batch.history
        now, move = history.position[:, :, -1], history.displacements()[:, :, -1]
        found = history.site.precedents(now, move, history.id)
        lengths = (found.travelled[..., -1, :] - move[:, :, None]).norm(dim=-1)
        return history.site.clearance(now), found.valid, lengths * found.valid

    torch.manual_seed(0)
    batch = windows_at(place(), [9, 12, 15])
    moved = augment.transform(batch, Symmetry(mirror=True, rotation=180, shift=5))
    assert (moved.future - batch.future).abs().max() > 5 and read(batch)[1].any()
    assert_close(read(moved), read(batch), 1e-3)


def test_joint_expects_riders_to_turn_where_others_have_turned():
    model = load_predictor("joint", TASK, CPU)

    def end(path):
        made = model.predict(windows_at(place(path), [17]).history, 12, 6)
        return (made.position[0, :, 0, -1] * made.own_weight[0, :, 0, None]).sum(0)

    left, right = end(CORNER), end(CORNER * (1, -1))
    assert left[1] > right[1] + 3
