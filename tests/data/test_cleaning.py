import numpy as np
from helpers import line, recording_of

from trajsim.data import cleaning
from trajsim.data.cleaning import Tally


def test_frozen_ends_and_frozen_tracks_go_but_a_pause_stays():
    xs = [0, 0, 0, 1, 2, 2, 2, 2, 3, 4, 4, 4]
    tracks = {
        1: (0, [(x, 0) for x in xs]),
        2: (0, [(5, 5)] * 6),
        3: (0, [(0, 9), (0, 9), (1, 9), (1, 9)]),
    }
    kept = cleaning.trim_frozen(recording_of(tracks), tally := Tally())
    assert kept.position[kept.agent == 1, 0].tolist() == xs[2:10]
    assert kept.lengths.tolist() == [8, 4]
    assert tally == {"frozen rows dropped": 10}


def test_pieces_are_joined_one_to_one_and_the_majority_class_wins():
    tracks = {
        1: (0, line((0, 0), (0.5, 0), 5), 0),
        2: (3, line((1.5, 0), (0.5, 0), 8), 1),  # overlaps the first by two steps
        3: (12, line((6, 0), (0.5, 0), 4), 1),  # one step is missing before it
        4: (5, line((2.5, 1), (0, 1), 4), 0),  # near the first's end too, but further
    }
    joined = cleaning.join_pieces(
        recording_of(tracks), tally := Tally(), overlap=6, apart=2, within=1.5
    )
    assert tally == {"pieces joined": 2}
    assert (joined.lengths.tolist(), joined.agent[joined.starts].tolist()) == ([16, 4], [1, 4])
    np.testing.assert_allclose(joined.position[:16], line((0, 0), (0.5, 0), 16))
    assert set(joined.kind[:16]) == {1}


def test_jumps_split_and_duplicates_go():
    jumper = np.vstack([line((0, 5), (1, 0), 4), line((40, 5), (1, 0), 4)])
    tracks = {1: (0, line((0, 0), (1, 0), 10)), 2: (2, line((2, 0.2), (1, 0), 5)), 3: (0, jumper)}
    split = cleaning.split_at_jumps(recording_of(tracks), tally := Tally(), speed=12)
    kept = cleaning.drop_duplicates(split, tally, within=0.4)
    assert (kept.agent[kept.starts].tolist(), kept.speed.max()) == ([1, 3, 3], 1)
    assert tally == {"jumps split": 1, "duplicate tracks dropped": 1}


def test_taxiing_goes_but_jittery_flight_stays():
    jittery = np.outer(np.cumsum([0, *[70, 10] * 10]), (1, 0))
    tracks = {1: (0, jittery), 2: (0, line((0, 0), (8, 0), 20)), 3: (0, line((0, 0), (40, 0), 10))}
    flying = cleaning.keep_speeds(
        recording_of(tracks), tally := Tally(), least=20, most=130, window=3
    )
    assert cleaning.drop_short(flying, tally, seconds=15).agent.tolist() == [1] * 21
    assert list(tally.values()) == [20, 10]
