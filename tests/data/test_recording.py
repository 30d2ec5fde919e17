import numpy as np
import pytest
import torch
from helpers import line, recording_of
from hypothesis import given
from hypothesis import strategies as st

from trajsim import InputError, Recording
from trajsim.datatypes.timeline import AGE, AGENT, Timeline

rows = st.lists(st.tuples(st.integers(-5, 30), st.integers(0, 6)), min_size=1, max_size=80)


def from_pairs(pairs):
    step, agent = np.array(pairs).T
    return Recording.from_rows("r", 0.5, step, agent, np.column_stack([step * 2.0, agent]))


@given(rows)
def test_rows_in_any_order_become_gap_free_tracks(pairs):
    recording = from_pairs(pairs)
    assert sorted(zip(recording.step, recording.agent, strict=True)) == sorted(set(pairs))
    for track in recording.tracks():
        assert (np.diff(recording.step[track]) == 1).all()
        assert len(set(recording.agent[track])) == 1
    assert set(recording.speed) <= {0.0, 4.0}  # a gap gives no spike


@given(rows, st.sampled_from([0.2, 0.5, 1 / 3, 1.25]))
def test_resampling_keeps_straight_lines_and_never_extrapolates(pairs, dt):
    recording = from_pairs(pairs)
    resampled = recording.resample(dt)
    np.testing.assert_allclose(resampled.position[:, 0], resampled.step * dt * 4, atol=1e-4)
    for step, agent in zip(resampled.step * dt / 0.5, resampled.agent, strict=True):
        assert {(np.floor(step + 1e-6), agent), (np.ceil(step - 1e-6), agent)} <= set(pairs)


@given(rows)
def test_a_timeline_holds_every_row_in_as_few_slots_as_possible(pairs):
    recording = from_pairs(pairs)
    timeline = Timeline.of([recording, recording])
    frame, slot = (timeline.tags[: timeline.end[0] + 1, AGE] >= 0).nonzero().T
    held = zip(
        (frame - timeline.origin[0]).tolist(),
        timeline.tags[frame, AGENT, slot].tolist(),
        strict=True,
    )
    assert sorted(held) == sorted(set(pairs))
    assert timeline.tags.shape[2] == np.unique(recording.step, return_counts=True)[1].max()


def test_following_a_slot_stops_where_another_track_takes_it_over():
    timeline = Timeline.of(
        [recording_of({1: (0, line((1, 1), (1, 0), 3)), 2: (3, line((9, 9), (1, 0), 3))})]
    )
    position, present = timeline.follow(
        torch.tensor([1, 4]), torch.tensor([[0], [0]]), torch.arange(-2, 4)
    )
    assert present[:, 0].int().tolist() == [[0, 1, 1, 1, 0, 0]] * 2
    assert position[:, 0, :, 0].tolist() == [[0, 1, 2, 3, 0, 0], [0, 9, 10, 11, 0, 0]]


def test_splits_in_time_are_disjoint_and_in_order():
    parts = recording_of({1: (10, line((0, 0), (1, 0), 100))}).split_in_time()
    assert [(p.split, p.step.min(), p.step.max()) for p in parts] == [
        ("train", 10, 79),
        ("val", 80, 89),
        ("test", 90, 109),
    ]


@pytest.mark.parametrize(
    ("step", "position", "message"),
    [
        ([0, 0], [(0, 0), (1, 1)], "two places"),
        ([0, 0.5], [(0, 0), (1, 1)], "whole number"),
        ([0, 2e9], [(0, 0), (1, 1)], "apart"),
        ([0, 1], [(0, 0), (np.nan, 1)], "not a number"),
    ],
)
def test_impossible_rows_are_refused(step, position, message):
    with pytest.raises(InputError, match=message):
        Recording.from_rows("r", 1.0, step, [1, 1], position)


def test_too_many_agents_at_once_are_refused():
    crowd = Recording.from_rows("r", 1.0, np.zeros(5000), np.arange(5000), np.zeros((5000, 2)))
    with pytest.raises(InputError, match="4,096"):
        Timeline.of([crowd])
