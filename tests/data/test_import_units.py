"""Times, lengths and classes are converted as told, and never guessed."""

import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import FIELD, assert_same, flights, read, walkers

from trajsim import InputError, Recording
from trajsim.data.importing.options import ImportOptions
from trajsim.data.importing.tracks import read_tracks

TABLE = walkers()
SECONDS = TABLE["frame"] * 0.4


@pytest.fixture
def clean(tmp_path):
    return read(tmp_path, TABLE, rate=2.5, unit="m")


def timed(time, title="time"):
    return TABLE.drop(columns="frame").assign(**{title: time})


def stamps(start):
    return pd.Timestamp(start) + pd.to_timedelta(TABLE["frame"] * 400, unit="ms")


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (timed(SECONDS), {"time_unit": "s"}),
        (timed(SECONDS, "Seconds"), {}),
        (timed(TABLE["frame"] * 400 + 1_700_000_000_000, "timestamp_ms"), {}),
        (timed(TABLE["frame"]), {"rate": 2.5}),
        (TABLE.assign(time="ignored"), {"rate": 2.5}),
        (timed(stamps("2024-03-04 23:59:55")), {}),
        (timed(stamps("2024-03-31 00:59:55Z").dt.tz_convert("Europe/Zurich")), {}),
        (timed(stamps("2024-03-04 10:00").dt.strftime("%d.%m.%Y %H:%M:%S,%f")), {}),
        (timed(stamps("2024-03-14 23:59:55").dt.strftime("%m/%d/%y %I:%M:%S.%f %p")), {}),
        (timed(stamps("2024-03-04 10:59:55").dt.strftime("%H:%M:%S.%f")), {}),
        (
            timed(stamps("2024-03-04 23:59:55").dt.time).assign(
                date=stamps("2024-03-04 23:59:55").dt.date
            ),
            {},
        ),
        (
            timed(stamps("2024-03-04 23:59:55").dt.strftime("%d/%m/%Y %H:%M:%S.%f")),
            {"time_format": "%d/%m/%Y %H:%M:%S"},
        ),
    ],
)
def test_every_kind_of_time(tmp_path, clean, table, options):
    assert_same(read(tmp_path, table, unit="m", **options), clean)


@pytest.mark.parametrize(("unit", "metres"), [("cm", 0.01), ("ft", 0.3048), ("km", 1000)])
def test_every_length(tmp_path, clean, unit, metres):
    table = TABLE.assign(x=TABLE["x"] / metres, y=TABLE["y"] / metres)
    assert_same(read(tmp_path, table, rate=2.5, unit=unit), clean)
    titled = table.rename(columns={"x": f"X ({unit})", "y": f"y_{unit}"})
    assert_same(read(tmp_path, titled, rate=2.5), clean)


@pytest.mark.parametrize("scale", [0.05, 0.0125])
def test_a_rescaled_video_gives_the_same_metres(tmp_path, clean, scale):
    table = TABLE.assign(x=TABLE["x"] / scale, y=-TABLE["y"] / scale)
    assert_same(read(tmp_path, table, rate=2.5, scale=scale), clean)


def test_map_grid_coordinates_keep_their_centimetres(tmp_path, clean):
    tracks = read(tmp_path, TABLE + [0, 0, 465_000, 5_247_000], rate=2.5, unit="m")
    assert tracks.header.coordinates.origin == (465_000, 5_247_000)
    assert_same(tracks, clean)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"unit": "m"}, "add --rate"),
        (timed(SECONDS), {"unit": "m"}, "add --time-unit"),
        (TABLE, {"rate": 2.5}, "add --unit"),
        (TABLE, {"rate": 2.5, "unit": "px"}, "need --scale"),
        (timed(SECONDS, "time_s"), {"rate": 25, "unit": "m"}, "do not agree"),
        (TABLE.rename(columns={"x": "x_ft"}), {"rate": 2.5, "unit": "m"}, "different units"),
        (TABLE * [1, 1, 3.28, 3.28], {"rate": 2.5, "unit": "m"}, "'pedestrian' would move at 4"),
        (TABLE, {"rate": 2.5, "unit": "cm"}, "hardly anyone would move"),
        (TABLE, {"rate": 2.5, "unit": "m", "kind": "aircraft"}, "need an altitude"),
        (flights().rename(columns={"geoaltitude": "alt"}), {"time_unit": "s"}, "--altitude-unit"),
        (flights().assign(lat=95.0), {}, "line 2: lat is '95.0'"),
        (timed(stamps("2024-03-04 23:59:55").dt.time), {"unit": "m"}, "past midnight"),
        (
            timed(stamps("2024-03-04 23:59:55").dt.strftime("%d/%m/%Y %H:%M:%S.%f")),
            {"unit": "m"},
            "line 15: time is '05/03/2024.*--time-format",
        ),
    ],
)
def test_nothing_is_guessed(tmp_path, table, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table, **options)


def test_opensky_needs_no_option_and_keeps_true_distances(tmp_path):
    table = flights()
    lost = table.iloc[[3]].assign(time=table["time"][3] + 2, lat=np.nan, lon=np.nan)
    stale = table.iloc[[5]].assign(time=table["time"][5] + 5)
    header, samples, _ = read(tmp_path, pd.concat([table, lost, stale]))
    assert header.classes == ("aircraft",) and header.ids[:2] == ("3e0001", "3e0002")
    assert header.cleaning == {"rows with no position dropped": 1, "stale positions dropped": 1}
    assert samples.position[:, 2].tolist() == table["geoaltitude"].tolist()
    ends = table[["lon", "lat"]].iloc[[0, -1]].to_numpy().ravel()
    bearing, _, distance = pyproj.Geod(ellps="WGS84").inv(*ends)
    east, north, _ = samples.position[-1] - samples.position[0]
    assert np.hypot(east, north) == pytest.approx(distance, abs=0.05)
    assert np.degrees(np.arctan2(east, north)) == pytest.approx(bearing, abs=0.1)


def test_a_file_of_the_whole_world_needs_an_area(tmp_path):
    table = pd.concat([flights(), flights(1).assign(icao24="abc123", lon=-100.0)])
    with pytest.raises(InputError, match="--around"):
        read(tmp_path, table)
    assert len(read(tmp_path, table, around=(*FIELD, 20)).samples) == len(flights())


def test_a_site_on_the_date_line(tmp_path):
    table = flights()
    moved = read(tmp_path, table.assign(lon=(table["lon"] - FIELD[1]) % 360 - 180)).samples
    steps = [np.diff(each.position, axis=0) for each in (moved, read(tmp_path, table).samples)]
    np.testing.assert_allclose(*(np.linalg.norm(each, axis=1) for each in steps), atol=0.05)


def test_ind_takes_its_classes_from_a_second_file(tmp_path, clean):
    table = TABLE.set_axis(["frame", "trackId", "xCenter", "yCenter"], axis=1).assign(recordingId=7)
    meta = pd.DataFrame({"recordingId": 7, "trackId": range(1, 7), "class": ["bicycle", "Car"] * 3})
    meta.to_csv(tmp_path / "meta.csv", index=False)
    tracks = read(tmp_path, table, rate=2.5, classes_from=tmp_path / "meta.csv")
    assert_same(tracks, clean)
    assert (tracks.header.classes, tracks.header.scenes) == (("biker", "car"), ("site/7",))
    assert tracks.samples.kind.tolist() == ((TABLE["id"] + 1) % 2).tolist()
    meta[1:].to_csv(tmp_path / "meta.csv", index=False)
    with pytest.raises(InputError, match=r"line 2: id is '1', which .* does not list"):
        read(tmp_path, table, rate=2.5, classes_from=tmp_path / "meta.csv")


def test_each_file_is_a_scene_with_ids_of_its_own(tmp_path):
    paths = [tmp_path / "monday.csv", tmp_path / "tuesday.csv"]
    for shift, path in enumerate(paths):
        (TABLE + [0, 0, shift, 0]).to_csv(path)
    header, samples, _ = read_tracks(paths, ImportOptions(rate=2.5, unit="m"))
    assert header.scenes == ("monday", "tuesday") and len(header.files) == 2
    monday, tuesday = samples.scenes()
    np.testing.assert_allclose(tuesday.position - (1, 0), monday.position, atol=1e-5)


@given(st.lists(st.floats(0.05, 1.0), min_size=8, max_size=30), st.sampled_from([0.1, 0.2, 0.25]))
def test_irregular_times_give_the_true_path_on_a_regular_clock(intervals, dt):
    time = np.cumsum([0, *intervals])
    table = pd.DataFrame({"seconds": time + 1.7e9, "id": "a", "x": 1.2 * time, "y": 3 - time})
    recording = Recording.from_dataframe(table, dt, unit="m")
    clock = np.arange(int(time[-1] / dt + 1e-4) + 1) * dt
    assert recording.step.tolist() == list(range(len(clock))) and recording.first.sum() == 1
    np.testing.assert_allclose(recording.position.T, [1.2 * clock, 3 - clock], atol=1e-3)


def test_a_gap_ends_a_track_and_gives_no_speed():
    table = TABLE[(TABLE["id"] == 1) & ~TABLE["frame"].between(5, 12)]
    recording = Recording.from_dataframe(table, rate=2.5, unit="m")
    assert recording.step[recording.first].tolist() == [0, 26] and recording.speed.max() < 1.6
    assert Recording.from_dataframe(table, rate=2.5, unit="m", max_gap=5).first.sum() == 1


def test_dataframes_with_an_index_categories_and_timestamps():
    expected = Recording.from_dataframe(TABLE, rate=2.5, unit="m")
    table = timed(stamps("2024-03-04")).assign(kind=pd.Categorical(["Person"] * len(TABLE)))
    recording = Recording.from_dataframe(table.set_index(["time", "id"]), unit="m")
    np.testing.assert_allclose(recording.position, expected.position, atol=1e-4)
    with pytest.raises(InputError, match="table, row 2: x"):
        Recording.from_dataframe(TABLE.assign(x=TABLE["x"].drop(1)), rate=2.5, unit="m")
    with pytest.raises(InputError, match="fps: unknown setting"):
        Recording.from_dataframe(TABLE, fps=2.5)
