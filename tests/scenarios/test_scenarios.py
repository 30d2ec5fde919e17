from collections import Counter

import numpy as np
import pytest
import shapely
from helpers import demo_world, line, recording_of
from PIL import Image

from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.datatypes.recording import Recording
from trajsim.scenarios.airspace import clean
from trajsim.scenarios.airspace.landings import find_landings


@pytest.mark.parametrize(
    ("scenario", "kind", "speed"),
    [
        ("roundabout", 0, 1.2),
        ("roundabout", 1, 3.4),
        ("campus", 0, 1.2),
        ("court", 0, 1.5),
        ("airspace", 0, 41),
    ],
)
def test_demo_traffic_has_the_real_median_speeds(scenario, kind, speed):
    rows = Recording.concatenate(demo_world(scenario).dataset.recordings)
    assert np.median(rows.speed[(rows.kind == kind) & ~rows.first]) == pytest.approx(speed, rel=0.2)


@pytest.mark.parametrize("scenario", ["roundabout", "court", "campus"])
def test_demo_traffic_stays_on_the_map(scenario):
    dataset = demo_world(scenario).dataset
    position = Recording.concatenate(dataset.recordings).position
    assert shapely.contains_xy(dataset.layouts[0].free, position).mean() > 0.98


def test_altitude_is_corrected_so_that_landings_cross_the_threshold_at_395_m():
    landing, departure = (
        line((-2000, 0, 400), (35, 0, -2), 70),
        line((1200, 0, 280), (-35, 0, 3), 70),
    )
    scene = clean(recording_of({1: (0, landing), 2: (100, departure)}), Counter())
    rows, headings = find_landings(scene)
    assert (scene.agent[rows].tolist(), headings.tolist(), scene.position[rows, 2].tolist()) == (
        [1],
        [0],
        [395],
    )


def test_aircraft_are_inserted_only_towards_the_runway_in_use():
    world = demo_world("airspace")
    for recording, route in zip(world.suite.recording, world.suite.route, strict=True):
        assert set(np.cos(find_landings(world.recordings[recording])[1])) == {route[-1, 3]}


def test_a_video_gives_its_own_free_space_and_none_of_its_lost_boxes(tmp_path):
    for folder in ("raw/deathCircle/video2", "masks"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "raw/estimated_scales.yaml").write_text(
        "deathCircle: {video2: {scale: 0.04, certainty: 1}}"
    )
    boxes = [f'1 {f} 1140 {f + 20} 1160 {f} {int(f > 60)} 0 0 "Biker"\n' for f in range(200)]
    (tmp_path / "raw/deathCircle/video2/annotations.txt").write_text("".join(boxes))
    mask = np.full((2000, 1400), 3, np.uint8)
    mask[1100:1200], mask[900:1000] = 2, 1
    Image.fromarray(mask).save(tmp_path / "masks/deathCircle_2_mask.png")

    dataset = load_dataset(load_scenario("roundabout"), tmp_path)
    assert dataset.cleaning["lost rows dropped"] == 139 and dataset.recordings[0].step.max() == 10
    places = {
        (10, 0): True,
        (10, 8): True,
        (0, 4): True,
        (10, -8): False,
        (0, 0): False,
        (25, 0): False,
    }
    assert shapely.contains_xy(dataset.layouts[0].free, list(places)).tolist() == list(
        places.values()
    )
