"""From a file of tracks to every command, as docs/own-data.md tells it."""

import errno
import json
import shutil
import tomllib
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import shapely
from gymnasium.utils.env_checker import check_env
from PIL import Image
from tables import FIELD, flights, walkers

from trajsim import InputError, Run
from trajsim.config.options import Options
from trajsim.data.importing.create import import_files
from trajsim.data.importing.options import ImportOptions
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.episodes.world import World

IMPORT = "data import plaza.csv --rate 2.5 --unit m"


@pytest.fixture
def plaza(tmp_path):
    walkers(60, 120).to_csv(tmp_path / "plaza.csv", index=False, sep=";", decimal=",")
    import_files([tmp_path / "plaza.csv"], tmp_path / "plaza", ImportOptions(rate=2.5, unit="m"))
    return tmp_path / "plaza" / "scenario.toml"


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def test_from_import_to_a_fine_tuned_predictor_and_playback(trajsim, tmp_path):
    walkers(60, 120).to_csv("plaza.csv")
    assert "trajsim evaluate plaza/scenario.toml\n" in trajsim(IMPORT)[1]
    assert trajsim("data info plaza --picture tracks.png")[0] == 0
    assert trajsim("play plaza/scenario.toml --agent none --at 3 --png bare.png")[0] == 0
    tune = "train predictor joint plaza/scenario.toml --from joint --out tuned"
    assert trajsim(f"{tune} --set steps=2 --set validations=1 --set validation_windows=32")[0] == 0
    status, out, _ = trajsim("evaluate plaza --predictor tuned --episodes 3 --out run --json")
    summary = json.loads(out)
    assert status == 0 and (summary["scenario"], summary["data"]) == ("own/plaza", "own/plaza")
    assert list(Run.load("run").files) == ["tracks.parquet"]
    shutil.rmtree("plaza")
    assert trajsim("play run --at 1 --png run.png")[0] == 0
    assert all(np.asarray(Image.open(f"{n}.png")).std() > 10 for n in ("tracks", "bare", "run"))


def test_aircraft_reach_evaluate_and_get_no_other_airfields_model(trajsim):
    flights(60, 3600).to_csv("airspace.csv")
    assert "--predictor constant-velocity" in trajsim("data import airspace.csv")[1]
    evaluate = "evaluate airspace/scenario.toml --episodes 4 --suite all"
    status, _, err = trajsim(evaluate)
    assert status == 2 and "ships no weights for own/airspace" in err
    out = trajsim(f"{evaluate} --agent recorded --predictor constant-velocity --json")[1]
    assert json.loads(out)["path_ratio"] == pytest.approx(1, abs=0.1)
    play = "play airspace/scenario.toml --suite all --agent blind --predictor constant-velocity"
    assert trajsim(f"{play} --at 30 --png sky.png --figure forecast.png")[0] == 0


def test_the_gymnasium_id_takes_a_file(plaza):
    check_env(
        gym.make("trajsim/Scenario-v0", scenario=plaza, split="test").unwrapped,
        skip_render_check=True,
    )
    envs = gym.make_vec("trajsim/Scenario-v0", 2, scenario=str(plaza), split="test", predictor=None)
    assert envs.reset(seed=0)[0]["mask"].any()
    with pytest.raises(InputError, match="scenario file"):
        gym.make("trajsim/Scenario-v0")


def test_splits_follow_each_other_and_a_long_pause_empties_none(tmp_path):
    table = walkers(20, 40)
    table.loc[table["id"] > 10, "frame"] += 100_000
    table.to_csv(tmp_path / "a.csv")
    import_files([tmp_path / "a.csv"], tmp_path / "a", ImportOptions(rate=2.5, unit="m"))
    parts = load_dataset(load_scenario(tmp_path / "a")).recordings
    names = [(part.name, part.split) for part in parts]
    assert names == [("a#1", "train"), ("a#2", "train"), ("a#2", "val"), ("a#2", "test")]
    assert all(a.step.max() < b.step.min() for a, b in pairwise(parts))
    assert len(parts[-1]) / sum(map(len, parts)) == pytest.approx(0.2, abs=0.02)


def test_edits_change_the_map_and_the_suite(plaza):
    before = World.load(Options(plaza, suite="all"))
    post = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [4, 4]}}
    features = {"type": "FeatureCollection", "features": [post | {"properties": {}}]}
    plaza.with_name("post.geojson").write_text(json.dumps(features))
    kiosk = "POLYGON ((-1 -1, 1 -1, 1 1, -1 1, -1 -1))"
    edit(plaza, "obstacles = []", f'obstacles = ["{kiosk}", "post.geojson"]')
    after = World.load(Options(plaza, suite="all"))
    free = after.dataset.layouts[0].free
    assert shapely.contains_xy(free, [(0, 0), (4, 4), (3, 0)]).tolist() == [False, False, True]
    assert after.suite.ids != before.suite.ids
    edit(plaza, "longest = 10.0", "longest = 4.0")
    assert (
        World.load(Options(plaza, suite="all")).suite.duration.max()
        == 20
        < after.suite.duration.max()
    )


def test_shapes_are_in_the_imported_files_coordinates(tmp_path):
    flights().to_csv(tmp_path / "a.csv")
    import_files([tmp_path / "a.csv"], tmp_path / "a", ImportOptions(around=(*FIELD, 50)))
    path = tmp_path / "a" / "scenario.toml"
    edit(path, "obstacles = []", 'obstacles = ["POINT (8 47.01)"]')
    mast = load_dataset(load_scenario(path)).layouts[0].features["obstacles"].centroid
    assert (mast.x, mast.y) == pytest.approx((0, 1112), abs=1)
    edit(path, "POINT (8 47.01)", "POINT (47.01 8)")
    with pytest.raises(InputError, match="outside the bounds; shapes are given as longitude"):
        load_dataset(load_scenario(path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "upgrade"),
        ("max_speed", "top_speed", "robot.max_speed"),
        ("[map]", "[map]\nsize = 3", "map.size: unknown setting"),
        ("dt = 0.2", "dt = 0.3", "multiple of dt"),
        ("dt = 0.2", "dt = 1e-9", "dt is too short"),
        ("dt = 0.2", "dt = ", "line 4"),
        ("cell = 0.25", "cell = 0.001", "raise map.cell"),
        ("[contact]", "[contact]\nheight = 2.0", "only for a fixed-wing"),
        ('["pedestrian"]', '["horse"]', "routes.classes"),
        ('"tracks.parquet"', '"gone.parquet"', "no imported tracks"),
        ('"tracks.parquet"', '"../plaza.csv"', "not written by"),
        ("obstacles = []", 'obstacles = ["POLYGON ((0 0, 1 1"]', "neither WKT nor GeoJSON"),
        ("obstacles = []", 'obstacles = ["POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))"]', "Self-inter"),
        ("least_distance = ", "least_distance = 10", "use --suite all"),
    ],
)
def test_a_bad_edit_is_one_line(trajsim, plaza, old, new, message):
    edit(plaza, old, new)
    status, out, err = trajsim("evaluate plaza/scenario.toml")
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_names_from_the_file_stay_text(tmp_path):
    name = 'a" = 1 $x [robot] \\'
    walkers().assign(label=name).to_csv(tmp_path / "a.csv")
    import_files([tmp_path / "a.csv"], tmp_path / 'b"c', ImportOptions(rate=2.5, unit="m"))
    written = tomllib.loads((tmp_path / 'b"c' / "scenario.toml").read_text())
    assert list(written["classes"]) == written["routes"]["classes"] == [name]


def test_an_import_replaces_nothing(trajsim, plaza):
    edit(plaza, "dt = 0.2", "dt = 0.1")
    status, _, err = trajsim(IMPORT)
    assert status == 2 and "already exists" in err and "dt = 0.1" in plaza.read_text()


def test_a_full_disk_leaves_nothing(trajsim, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    walkers().to_csv("plaza.csv")
    monkeypatch.setattr(Path, "write_text", full)
    status, _, err = trajsim(IMPORT)
    assert (status, err.count("\n")) == (2, 1) and "plaza" in err and "No space" in err
    assert [path.name for path in tmp_path.iterdir()] == ["plaza.csv"]


def test_taxiing_aircraft_are_no_traffic(tmp_path):
    table = flights()
    taxiing = table["icao24"] == "3e0001"
    table.loc[taxiing, ["lat", "lon"]] = (
        FIELD + (table.loc[taxiing, ["lat", "lon"]].to_numpy() - FIELD) / 10
    )
    table.to_csv(tmp_path / "a.csv")
    import_files([tmp_path / "a.csv"], tmp_path / "a", ImportOptions())
    dataset = load_dataset(load_scenario(tmp_path / "a"))
    assert {int(agent) for each in dataset.recordings for agent in each.agent} == {1, 2, 3, 4, 5}
    assert dataset.cleaning["rows too slow or too fast dropped"] > 0
