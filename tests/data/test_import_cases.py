"""Files as strangers have them: each kind of fault, from the file to an honest episode."""

import gzip
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from helpers import needs
from PIL import Image
from tables import assert_same, crossing, flights, read, walkers

import trajsim
from trajsim import InputError
from trajsim.data.importing.coordinates import Coordinates
from trajsim.data.importing.create import import_files
from trajsim.data.importing.options import ImportOptions, SiteOptions
from trajsim.data.importing.tracks import read_tracks
from trajsim.data.loading import data_folder
from trajsim.data.scenarios import load_dataset, load_scenario

USUAL = {"rate": 2.5, "unit": "m"}
CROWD = walkers(60, 150)


def write(folder, **tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in tables]


def site_of(folder, table, options=USUAL, **site):
    import_files(
        write(folder, a=table), folder / "site", ImportOptions(**options), SiteOptions(**site)
    )
    return folder / "site"


def free_of(site):
    return load_dataset(load_scenario(site)).layouts[0].free


def settings_of(site):
    return tomllib.loads((site / "scenario.toml").read_text(encoding="utf-8"))


def paths_of(site, agent="swerve", **options):
    options |= {"agent": agent, "predictor": None, "suite": "all", "episodes": 20}
    return trajsim.evaluate(site, **options)


def test_free_space_follows_the_tracks_round_an_island(tmp_path):
    car, step = np.mgrid[:40, :60].reshape(2, -1)
    place = 12 * np.exp(1j * (car * np.pi / 2 + step / 12))
    table = pd.DataFrame({"frame": 13 * car + step, "id": car, "x": place.real, "y": place.imag})
    site = site_of(tmp_path, table, {"rate": 5, "unit": "m", "kind": "car"})
    assert 9 < free_of(site).distance(shapely.Point(0, 0)) < 11
    run = paths_of(site, "blind")
    assert run.summary["success_rate"] > 0 and np.hypot(run.steps["x"], run.steps["y"]).min() > 9


def test_a_robot_hits_the_ends_of_a_long_bus(tmp_path):
    car, step = np.mgrid[1:20, :50].reshape(2, -1)
    x = 1.6 * step - 40
    cars = pd.DataFrame({"frame": 20 * car + step, "id": car, "x": x, "y": 1.9, "type": "car"})
    bus = pd.DataFrame({"frame": range(450), "id": 0, "x": 0, "y": 0, "type": "bus"})
    table = pd.concat([cars.assign(length=4.4, width=1.8), bus.assign(length=12, width=2.5)])
    run = paths_of(site_of(tmp_path, table.assign(heading=0), {"rate": 5, "unit": "m"}), "blind")
    hits = run.steps[run.steps["contact_with"] == 0]
    assert len(hits) and hits["x"].max() < -6


@pytest.mark.parametrize("code", [-9999, 0, -1])
def test_placeholders_are_dropped_and_set_no_scale(code, tmp_path):
    table = CROWD.assign(x=CROWD["x"] + 30, y=CROWD["y"] + 30)
    lost = (table["id"] % 5 == 0) & table.groupby("id").cumcount().between(8, 13)
    table.loc[lost, ["x", "y"]] = code
    tracks = read(tmp_path, table, **USUAL)
    assert tracks.header.cleaning["placeholder positions dropped"] == lost.sum()
    assert shapely.box(20, 20, 40, 40).contains(free_of(site := site_of(tmp_path, table)))
    assert settings_of(site)["map"]["cell"] == 0.25


def test_one_wild_cell_is_dropped_and_an_obstacle_that_the_grid_cannot_hold_is_refused(tmp_path):
    site = site_of(tmp_path, CROWD.assign(x=CROWD["x"].mask(CROWD.index == 100, 7123.4)))
    file, wall = site / "scenario.toml", "POLYGON ((2 -3, 2.1 -3, 2.1 3, 2 3, 2 -3))"
    text = file.read_text(encoding="utf-8").replace("obstacles = []", f'obstacles = ["{wall}"]')
    file.write_text(text, encoding="utf-8")
    run = paths_of(site)
    passed = run.episodes.query("outcome == 'success'")["episode"]
    for _, steps in run.steps[run.steps["episode"].isin(passed)].groupby("episode"):
        assert not shapely.LineString(steps[["x", "y"]]).intersects(shapely.from_wkt(wall))
    file.write_text(text.replace("cell = 0.25", "cell = 20"), encoding="utf-8")
    with pytest.raises(InputError, match="too small for a grid of 20 m"):
        free_of(site)


def test_an_aircrafts_limits_do_not_follow_a_jittery_clock(tmp_path):
    rng, (craft, step) = np.random.default_rng(0), np.mgrid[:20, :50].reshape(2, -1)
    time = 10 * step + rng.uniform(-3, 3, len(step)) * (rng.random(len(step)) < 0.06)
    height = 11000 + 300 * (rng.random(len(step)) < 0.01)
    columns = {
        "time_s": 40 * craft + 10 * step,
        "callsign": craft,
        "x": 230 * time,
        "y": 3000 * craft,
    }
    robot = settings_of(site_of(tmp_path, pd.DataFrame(columns | {"z": height}), {"unit": "m"}))[
        "robot"
    ]
    assert 230 <= robot["max_speed"] <= 280 and robot["climb"] == 5


def test_files_of_one_recording_meet_and_keep_their_own_ids(tmp_path):
    people, cars = walkers().assign(type="ped"), crossing(3, 10, 0.4, 20, 6).assign(type="veh")
    paths = write(tmp_path, a1_ped=people, a1_veh=cars, a2_ped=people, a2_veh=cars)
    apart = read_tracks(paths[:2], ImportOptions(**USUAL))
    assert len(apart.header.scenes) == 2 and "--together" in apart.hints[0]
    together = read_tracks(paths, ImportOptions(**USUAL, together=True))
    assert together.header.scenes == ("a1", "a2") and not together.hints
    counts = {name: each["tracks"] for name, each in together.summary()["classes"].items()}
    assert counts == {"car": 6, "pedestrian": 12}
    halves = write(tmp_path, first=people[people["frame"] < 15], then=people[people["frame"] >= 15])
    assert_same(
        read_tracks(halves, ImportOptions(**USUAL, together=True)), read(tmp_path, people, **USUAL)
    )


@pytest.mark.parametrize("offset", [0, 0.07])
@pytest.mark.parametrize("title", ["period", "trial"])
def test_a_clock_that_starts_again_is_refused_with_its_remedy(title, offset, tmp_path):
    first = walkers().assign(time_s=lambda t: 0.4 * t.pop("frame"), **{title: 1})
    again = first.assign(x=0.4 - first["x"], time_s=first["time_s"] + offset, **{title: 2})
    table, options = pd.concat([first, again]), {"unit": "m", "kind": "player"}
    with pytest.raises(InputError, match=f"--columns scene={title}"):
        read(tmp_path, table, **options)
    summary = read(tmp_path, table, columns={"scene": title}, **options).summary()
    assert (summary["scenes"], summary["classes"]["player"]["tracks"]) == (2, 12)


@pytest.mark.parametrize("change", ["2024-10-27 01:00", "2024-03-31 01:00"])
@pytest.mark.parametrize("order", ["id", "frame"])
def test_summer_time_needs_a_zone_and_then_loses_nothing(change, order, tmp_path):
    table = walkers().sort_values(order, kind="stable")
    true = pd.Timestamp(change, tz="UTC") + pd.to_timedelta(400 * table["frame"] - 7000, unit="ms")
    local, expected = true.dt.tz_convert("Europe/Berlin"), read(tmp_path, table, **USUAL)
    naive = table.drop(columns="frame").assign(time=local.dt.tz_localize(None))
    with pytest.raises(InputError, match=r"summer time.*--time-zone"):
        read(tmp_path, naive, unit="m")
    assert_same(read(tmp_path, naive, unit="m", time_zone="Europe/Berlin"), expected)
    assert_same(read(tmp_path, naive.assign(time=local), unit="m"), expected)


def test_ids_that_differ_by_case_are_two_agents(tmp_path):
    table = walkers(2).assign(id=lambda t: t["id"].map({1: "A10", 2: "a10"}))
    assert read(tmp_path, table, **USUAL).header.ids == ("A10", "a10")


def test_a_short_clip_is_all_test_and_import_counts_its_episodes(trajsim):
    crossing(10, 2, 0.2, 6, 1.3).to_csv("clip.csv", index=False)
    status, printed, _ = trajsim("data import clip.csv --rate 5 --unit m --json")
    count = json.loads(printed)["episodes"]["all"]
    assert status == 0 and count > 10 and settings_of(Path("clip"))["data"]["train"] == 0
    printed = trajsim("evaluate clip --suite all --agent blind --json")[1]
    assert json.loads(printed)["episodes"] == count
    walkers().groupby("id").head(3).to_csv("stubs.csv", index=False, header=False)
    printed = trajsim("data import stubs.csv --rate 2.5 --unit m --columns frame=1,id=2,x=3,y=4")[1]
    assert "NO episode" in printed and "frame from column 1" in printed


def test_slow_sparse_tracks_get_a_step_that_suits_them(tmp_path):
    table = crossing(30, 200_000, 600, 60_000, 7)
    site = site_of(tmp_path, table, {"rate": 1 / 600, "unit": "m", "kind": "ship"})
    assert settings_of(site)["dt"] == 60 and paths_of(site, "blind").summary["success_rate"] > 0.8


def test_an_option_gets_past_each_dead_end(tmp_path):
    table, expected = walkers(), read(tmp_path, walkers(), **USUAL)
    twice = pd.concat([table, table.iloc[[20]].assign(x=lambda t: t["x"] + 0.05)])
    with pytest.raises(InputError, match="--duplicates"):
        read(tmp_path, twice, **USUAL)
    assert_same(kept := read(tmp_path, twice, duplicates="first", **USUAL), expected)
    assert_same(read(tmp_path, twice[::-1], duplicates="last", **USUAL), expected)
    assert kept.header.cleaning == {"conflicting rows dropped": 1}

    nameless = pd.concat([table, table[:9].assign(id=None)])
    with pytest.raises(InputError, match="--skip-missing"):
        read(tmp_path, nameless, **USUAL)
    assert_same(kept := read(tmp_path, nameless, skip_missing=True, **USUAL), expected)
    assert kept.header.cleaning == {"rows with no id dropped": 9}

    yards = table.assign(x=table["x"] / 0.9144, y=table["y"] / 0.9144)
    assert_same(read(tmp_path, yards, rate=2.5, unit="yd"), expected)
    visits = pd.concat(table.assign(frame=table["frame"] + 3_024_000 * n) for n in range(4))
    assert read(tmp_path, visits, **USUAL).summary()["scenes"] == 4

    odd = table.assign(type="Pedestrian/Bicycle")
    assert "--class-as" in read(tmp_path, odd, **USUAL).hints[0]
    assert read(tmp_path, odd, class_as={"pedestrian/bicycle": "bike"}, **USUAL).header.classes == (
        "biker",
    )
    with pytest.raises(InputError, match="'veh'"):
        read(tmp_path, odd, class_as={"veh": "car"}, **USUAL)


def test_other_containers_and_layouts_give_the_same_tracks(tmp_path):
    table, expected = walkers(), read(tmp_path, walkers(), **USUAL)
    records = table.to_json(orient="records")
    commented = "# a walk\n# frame id x/m y/m\n" + table.to_csv(sep="\t", index=False, header=False)
    wide = table.pivot(index="frame", columns="id").swaplevel(axis=1).sort_index(axis=1)
    paired = ",".join(["frame", *(f"Red{id}," for id in range(1, 7))]) + "\n"
    paired = "," + "Red,," * 5 + "Red,\n," + ",".join(f"{id}," for id in range(6)) + "\n" + paired
    named = ",".join(["frame", *(f"{axis}{id}" for id, axis in wide.columns)]) + "\n"
    cell = table[["frame", "id"]].assign(
        position=[f"({x:.2f}, {y:.2f})" for x, y in zip(table["x"], table["y"], strict=True)]
    )
    for name, content in {
        "a.json.gz": gzip.compress(records.encode()),
        "b.json": f'{{"name": "walk", "rows": {records}}}',
        "c.jsonl": table.to_json(orient="records", lines=True),
        "d.txt": commented,
        "e.csv": paired + wide.to_csv(header=False),
        "f.csv": named + wide.to_csv(header=False),
        "g.csv": cell,
    }.items():
        tracks = read(tmp_path, content, name, **USUAL)
        np.testing.assert_allclose(tracks.samples.position, expected.samples.position, err_msg=name)
        assert tracks.samples.first.tolist() == expected.samples.first.tolist(), name

    with pd.ExcelWriter(book := tmp_path / "h.xlsx") as sheets:
        table.to_excel(sheets, sheet_name="walk", index=False, startrow=2)
        table[:3].to_excel(sheets, sheet_name="notes")
    with pytest.raises(InputError, match="--sheet: walk, notes"):
        read_tracks([book], ImportOptions(**USUAL))
    assert_same(read_tracks([book], ImportOptions(**USUAL, sheet="walk")), expected)


def test_degrees_in_one_cell_and_in_gpx(tmp_path):
    table = flights()
    expected = read(tmp_path, table)
    joined = table.assign(
        Position=table.pop("lat").astype(str) + "," + table.pop("lon").astype(str)
    )
    assert_same(read(tmp_path, joined, time_unit="s", altitude_unit="m"), _from_zero(expected))
    points = "".join(
        f'<trkpt lat="{10 + k * 1e-5:.5f}" lon="20"><time>2030-01-01T00:00:{k:02}Z</time></trkpt>'
        for k in range(30)
    )
    walk = read(tmp_path, f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>', "w.gpx")
    assert walk.summary()["classes"]["pedestrian"]["median_speed"] == pytest.approx(1.106, abs=0.01)


def _from_zero(tracks):
    tracks.samples.time[:] -= tracks.samples.time.min()
    return tracks


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "PATH.1=[[1 2 3];[4 5 6];[7 8 9]];\n" * 3, "not a table"),
        ("a.json", '{"a": 1}', "not a list of records"),
        ("a.json", "[{", "not JSON"),
        ("a.gpx", "<gpx><trk>", "not GPX"),
        ("a.xlsx", "frame,id,x,y", "not a spreadsheet"),
    ],
)
def test_what_is_no_table_says_so(name, content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, name)


def test_a_site_on_the_180th_meridian_stays_in_one_piece():
    corners = Coordinates("deg", origin=(179.99, -16)).from_metres(np.array([[-9e3, 0], [9e3, 0]]))
    assert 0 < corners[1, 0] - corners[0, 0] < 0.2


def test_videos_differ_in_scale_and_a_photo_lies_behind_them(tmp_path):
    table = CROWD.assign(x=CROWD["x"] + 10, y=CROWD["y"] + 10)
    near, far = (table.assign(x=table["x"] / scale, y=table["y"] / scale) for scale in (0.05, 0.1))
    Image.new("RGB", (400, 400), "red").save(photo := tmp_path / "frame.png")
    options = ImportOptions(rate=2.5, scale=(0.05, 0.1)), SiteOptions(photo=photo)
    first, second = import_files(
        write(tmp_path, a=near, b=far), tmp_path / "site", *options
    ).samples.scenes()
    np.testing.assert_allclose(first.position, second.position, atol=1e-4)
    assert load_scenario(tmp_path / "site").photo("demo", "a")[1:] == ((0, 0), 0.05)


def test_a_ros_map_gives_its_free_cells(tmp_path):
    shade = np.full((200, 200), 254, np.uint8)
    shade[:20], shade[80:100, 100:120] = 205, 0  # unknown above y = 8; a pillar at (1, 1)
    Image.fromarray(shade).save(tmp_path / "map.pgm")
    text = "image: map.pgm\nresolution: 0.1\norigin: [-10, -10, 0]\nnegate: 0\n"
    text += "free_thresh: 0.25\noccupied_thresh: 0.65"
    (tmp_path / "map.yaml").write_text(text, encoding="utf-8")
    free = free_of(site_of(tmp_path, CROWD, map=tmp_path / "map.yaml"))
    np.testing.assert_allclose(free.bounds, (-9.75, -9.75, 9.75, 7.75), atol=0.07)
    np.testing.assert_allclose(free.interiors[0].bounds, (-0.25, -0.25, 2.25, 2.25), atol=0.07)


def test_geojson_gives_ground_and_obstacles_and_one_elsewhere_is_refused(tmp_path):
    def feature(shape, **properties):
        return {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": properties,
        }

    features = [
        feature(shapely.box(-9, -9, 9, 9)),
        feature(shapely.box(0, 0, 2, 2), building="yes"),
    ]
    (path := tmp_path / "a.geojson").write_text(
        json.dumps({"features": features}), encoding="utf-8"
    )
    with pytest.raises(InputError, match="lies elsewhere"):
        site_of(tmp_path, CROWD.assign(x=CROWD["x"] + 50), map=path)
    assert free_of(site_of(tmp_path, CROWD, map=path)).area == pytest.approx(18**2 - 4)


def test_interactions_files_need_no_options_and_lie_on_their_lanelets(tmp_path):
    utm, xml = pyproj.Proj(proj="utm", zone=31, ellps="WGS84"), ""
    for id, (x, y) in enumerate([(950, 1002), (1050, 1002), (1050, 998), (950, 998)]):
        lon, lat = utm(x + utm(0, 0)[0], y, inverse=True)
        xml += f'<node id="{id}" lat="{lat}" lon="{lon}"/>'
    xml += (
        '<way id="5"><nd ref="0"/><nd ref="1"/></way><way id="6"><nd ref="2"/><nd ref="3"/></way>'
    )
    xml += '<relation id="7"><member ref="5" role="left"/><member ref="6" role="right"/>'
    (path := tmp_path / "a.osm").write_text(
        f'<osm>{xml}<tag k="type" v="lanelet"/></relation></osm>'
    )
    step = np.arange(90)
    base = pd.DataFrame({"frame_id": step, "timestamp_ms": 100 * step, "y": 1000})
    cars = base.assign(track_id=1, agent_type="car", x=955 + step, psi_rad=0, length=4.2, width=1.7)
    people = base.assign(track_id="P1", agent_type="pedestrian/bicycle", x=990 + step / 10)
    paths = write(tmp_path, vehicle_tracks_0=cars, pedestrian_tracks_0=people)
    import_files(
        paths, site := tmp_path / "site", ImportOptions(together=True), SiteOptions(map=path)
    )
    assert settings_of(site)["bodies"] == {"car": [4.2, 1.7]}
    assert list(settings_of(site)["classes"]) == ["car", "pedestrian"]
    np.testing.assert_allclose(free_of(site).bounds, (949.25, 997.25, 1050.75, 1002.75), atol=0.01)


@needs("taf-bw")
def test_real_cars_lie_on_their_real_map(tmp_path):
    folder, name = data_folder() / "taf-bw", "k729_2022-03-16"
    paths = sorted((folder / "recorded_trackfiles" / name).glob("vehicle_tracks_00*.csv"))
    site = SiteOptions(map=folder / "maps" / f"{name}.osm")
    tracks = import_files(paths, tmp_path / "site", ImportOptions(), site)
    cars = tracks.samples.position[tracks.samples.kind == tracks.header.classes.index("car")]
    assert shapely.contains_xy(free_of(tmp_path / "site"), cars).mean() > 0.9
