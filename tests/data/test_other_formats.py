import numpy as np
import pytest
from formats import dag_net, game, moment, npy, seven_zip, trajnetpp
from tables import assert_same, read, walkers

import trajsim
from trajsim import InputError
from trajsim.data.cleaning import Tally
from trajsim.data.readers import basketball, nba
from trajsim.data.scenarios import load_dataset, load_scenario

MOMENTS = [moment(index) for index in range(100)]


def plays(folder, content, name="game.json"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    tally = Tally()
    return basketball.read_plays(folder / name, tally), +tally


def test_moments_that_events_repeat_count_once(tmp_path):
    (play,), tally = plays(tmp_path, game(MOMENTS[40:], [], MOMENTS[:70]))
    assert tally == {"repeated moments dropped": 30}
    assert (play.split, play.group, play.lengths.tolist()) == ("test", "0021500010", [100] * 11)
    assert play.kind[play.first].tolist() == [nba.BALL] + [nba.OFFENCE] * 5 + [nba.DEFENCE] * 5
    assert play.position[100] == pytest.approx(np.array([10 - 47, 2.5 - 25]) * 0.3048)
    assert np.median(play.speed) == pytest.approx(5 * 0.3048, rel=0.03)


def test_a_stopped_clock_ends_a_play(tmp_path):
    moments = [moment(i, clock=696.0 if 100 <= i < 150 else None) for i in range(250)]
    found, tally = plays(tmp_path, game(moments))
    assert [play.lengths[0] for play in found] == [100, 100]
    assert tally == {"moments with the clock stopped dropped": 50}


def test_a_missing_ball_leaves_the_players_whole(tmp_path):
    (play,), tally = plays(tmp_path, game([moment(i, ball=not 30 <= i < 50) for i in range(100)]))
    assert play.lengths.tolist() == [30, 50] + [100] * 10 and tally["moments with no ball"] == 20
    assert play.kind[-1] == nba.DEFENCE


def test_the_team_with_the_ball_attacks(tmp_path):
    holders = [0] * 60 + [7] * 5 + [0] * 85 + [7] * 150  # a pass goes by a defender; then a steal
    found, _ = plays(tmp_path, game([moment(i, holder) for i, holder in enumerate(holders)]))
    assert [play.kind[play.agent == 100][0] for play in found] == [nba.OFFENCE, nba.DEFENCE]


def test_an_archive_gives_what_its_game_does(tmp_path):
    (packed,), _ = plays(tmp_path, seven_zip({"a/game.json": game(MOMENTS)}), "game.7z")
    (plain,), _ = plays(tmp_path, game(MOMENTS))
    assert packed.position.tolist() == plain.position.tolist()
    assert basketball.find_files(tmp_path) == [tmp_path / "game.json"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", game(MOMENTS)[:-40], "line 1: not JSON"),
        ("a.json", "[]", "not SportVU's format"),
        ("a.json", game(MOMENTS).replace("47.5", "NaN", 1), "event 1, moment 1"),
        ("a.json", game([]), "no usable tracks; games with no moments: 1"),
        ("a.7z", seven_zip({"../escaped.json": game(MOMENTS)}), "outside its folder"),
        ("a.7z", seven_zip({"a.txt": "hello"}), "one .json file"),
        ("a.7z", seven_zip({"a.json": game(MOMENTS)})[:-30], "damaged"),
        ("a.npy", npy(np.array([{"pickled": 1}])), "not a NumPy array of numbers"),
        ("a.npy", npy(dag_net())[:-8], "damaged"),
        ("a.npy", npy(dag_net()[:, :40]), "shape"),
        ("a.npy", npy(dag_net() / 94), "normalised"),
        ("a.npy", npy(dag_net() * np.array([1, np.nan])[:, None, None, None]), "play 1"),
    ],
    ids=range(12),
)
def test_bad_games_and_arrays_are_refused(tmp_path, name, content, message):
    (folder := tmp_path / "games").mkdir()
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message):
        load_dataset(load_scenario("court"), folder)
    assert [path.name for path in tmp_path.rglob("*.*")] == [name]


def test_dag_nets_arrays_are_one_benchmark_window_a_play(tmp_path):
    (play, _), _ = plays(tmp_path, npy(dag_net()), "all_train.npy")
    assert (play.dt, play.split) == (0.2, "train")
    assert play.kind[play.first].tolist() == [nba.BALL] + [nba.OFFENCE] * 5 + [nba.DEFENCE] * 5
    assert play.position[50] == pytest.approx(np.array([20 - 47, 9 - 25]) * 0.3048)
    plays(tmp_path, npy(dag_net(3)), "test.npy")
    result = trajsim.forecast("nba-plays", data=tmp_path, predictor="constant-velocity")
    assert (result["windows"], result["tracks"]) == (3, 30) and result["scene_min_fde"] < 0.01
    assert result["data_files"]["published"] is False
    assert list(result["files"]) == ["all_train.npy", "test.npy"]


def test_trajnetpp_needs_no_option_and_leaves_predictions_out(tmp_path):
    guess = '{"track": {"f": 0, "p": 1, "x": 9, "y": 9, "prediction_number": 0, "scene_id": 0}}\n'
    tracks = read(tmp_path, trajnetpp() + guess, "a.ndjson")
    assert_same(tracks, read(tmp_path, walkers(), rate=2.5, unit="m"))
    with pytest.raises(InputError, match="line 2: expected a TrajNet"):
        read(tmp_path, trajnetpp().replace('"x"', '"z"'), "a.ndjson")
    with pytest.raises(InputError, match="add --rate"):
        read(tmp_path, trajnetpp().replace("2.5,", "null,", 1), "a.ndjson")
