"""Jitter, jolts and routes: what keeps the data's faults out of the episodes."""

import numpy as np
import shapely
from helpers import line, recording_of
from hypothesis import given
from hypothesis import strategies as st

from trajsim.data import cleaning
from trajsim.data.jitter import resample_steadily
from trajsim.data.routes import route_like

SEEDS = st.integers(0, 10**6)


def jittery(seed):
    """A flight at 40 m/s whose samples are stamped up to half a second early or late."""
    seconds = np.arange(120) + np.random.default_rng(seed).uniform(-0.45, 0.45, 120)
    return np.outer(seconds, (40, 0, 0))


@given(SEEDS)
def test_jitter_is_taken_out_of_the_speed(seed):
    recording = recording_of({1: (0, jittery(seed))})
    plain, steady = recording.resample(2.5), resample_steadily(recording, 2.5)
    errors = [np.abs(each.speed[-35:] - 40).mean() for each in (plain, steady)]
    assert errors[1] < 0.6 * errors[0]
    assert np.abs(steady.position[-35:, 0] - 100 * steady.step[-35:]).max() < 20


@given(SEEDS, st.integers(10, 110))
def test_no_later_sample_changes_an_earlier_step(seed, since):
    flight, other = jittery(seed), jittery(seed)
    other[since:] += (300, -500, 90)
    ours, theirs = (resample_steadily(recording_of({1: (0, f)}), 2.5) for f in (flight, other))
    earlier = ours.step * 2.5 < since
    np.testing.assert_allclose(ours.position[earlier], theirs.position[earlier], atol=1e-3)
    assert earlier.any() and not np.allclose(ours.position[-1], theirs.position[-1])


def test_a_jolt_is_eased_and_the_rest_is_left():
    track = np.vstack([line((0, 0), (0.5, 0), 15), line((9.3, 0), (2.3, 0), 15)])  # 1.5 to 7 m/s
    recording = recording_of({1: (0, track), 2: (0, line((0, 5), (1, 0), 30))}, dt=1 / 3)
    eased = cleaning.ease_jolts(recording, cleaning.Tally(), acceleration=6.0)
    assert np.abs(np.diff(eased.position[:30], 2, axis=0)).max() * 9 <= 6.01
    moved = np.linalg.norm(eased.position - recording.position, axis=1)
    assert 0 < moved.max() < 0.5 and not moved[:9].any() and not moved[21:].any()


@given(SEEDS, st.sampled_from([-1, 1]), st.floats(1.0, 4.5))
def test_a_route_goes_round_an_island_as_its_owner_did(seed, way, turn):
    free = shapely.box(-30, -30, 30, 30) - shapely.Point(0, 0).buffer(3)
    angle = way * np.linspace(0, turn, 60)
    radius = 4 + 14 * np.linspace(-1, 1, 60) ** 2 + np.random.default_rng(seed).uniform(0, 0.3, 60)
    path = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    route = np.vstack([path[0], route_like(path, free)])
    assert free.covers(shapely.LineString(route))
    np.testing.assert_allclose(np.unwrap(np.arctan2(*route.T[::-1]))[-1], way * turn, atol=1e-3)
    assert route_like(line((-9, 0), (1, 0), 19), free) is None


def test_a_track_that_slips_to_someone_else_or_doubles_back_is_split():
    slips = np.vstack([line((0, 0), (1, 0), 9), line((7, 3), (1, 0), 9)])
    there_and_back = np.outer(9 - np.abs(np.arange(-9, 10)), (0.6, 0))
    tracks = {1: (0, slips), 2: (0, there_and_back), 3: (0, there_and_back / 3)}
    recording, tally = recording_of(tracks, dt=1 / 3), cleaning.Tally()
    recording = cleaning.split_at_jolts(recording, tally, acceleration=12.0)
    recording = cleaning.split_at_reversals(recording, tally, speed=1.0)
    assert recording.lengths.tolist() == [9, 1, 8, 9, 10, 19]
