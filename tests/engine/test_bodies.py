"""Boxes, rays and lines of sight, against Shapely."""

import math
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from helpers import CPU, demo_world, line, simulator_of, staged
from shapely import affinity

from trajsim import WorldModel
from trajsim.config.settings import Sensing
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.state import COLLISION, OUT_OF_BOUNDS, RUNNING
from trajsim.dynamics.loading import with_robot
from trajsim.engine import bodies
from trajsim.sensors.lidar import Lidar
from trajsim.sensors.sight import Sight, Viewpoint

CASES = 300
WALL = shapely.Polygon([(3, -2), (5, -1), (4, 3)])
SITE = Layout(shapely.box(-9, -8, 10, 7).difference(WALL), {"obstacles": WALL})


def box(x, y, half_length, half_width, heading):
    shape = shapely.box(-half_length, -half_width, half_length, half_width)
    return affinity.translate(affinity.rotate(shape, heading, (0, 0), use_radians=True), x, y)


def random_steps(seed, turn):
    """Columns: start x, y; end x, y; then half length, half width and two headings for each."""
    rng = np.random.default_rng(seed)
    start = rng.uniform(-7, 7, (CASES, 2))
    move = rng.normal(0, 3, (CASES, 2)) * (rng.random((CASES, 1)) > 0.1)
    columns = [start, start + move]
    for _ in range(2):
        heading = rng.uniform(-3, 3, CASES)
        heading[::5] = rng.integers(4, size=len(heading[::5])) * math.pi / 2  # parallel sides
        sizes = rng.uniform(0.2, [3, 1], (CASES, 2))
        columns += [sizes, heading, heading + rng.uniform(-turn, turn, CASES)]
    rows = np.column_stack(columns)
    planes = torch.tensor(rows).unbind(1)
    pair = bodies.Pair(bodies.Turning(*planes[4:8]), bodies.Turning(*planes[8:]), 0.0)
    return rows, planes[:2], planes[2:4], pair


def test_swept_boxes_agree_with_shapely():
    rows, start, end, pair = random_steps(0, turn=0)
    gaps = bodies.swept_gap(start, end, pair)
    cheap = bodies.separation(start, end, pair.ours.at(0), pair.theirs.at(0))
    onset = bodies.time_to_contact(start, end, pair)
    assert 0.1 < (gaps < 0).float().mean() < 0.8
    for row, gap in zip(rows, gaps.tolist(), strict=True):
        swept = (box(*row[:2], *row[8:11]) | box(*row[2:4], *row[8:11])).convex_hull
        assert max(gap, 0) == pytest.approx(box(0, 0, *row[4:7]).distance(swept), abs=1e-3)
    assert torch.equal(cheap < 0, gaps < 0) and torch.equal(onset < 1, gaps < 0)
    assert (cheap <= gaps.clamp(min=0) + 1e-6).all()


def test_turning_boxes_are_within_the_stated_error():
    rows, start, end, pair = random_steps(1, turn=0.2)
    for row, gap in zip(rows[:100], bodies.swept_gap(start, end, pair).tolist(), strict=False):
        true = min(
            box(0, 0, *row[4:6], np.interp(t, [0, 1], row[6:8])).distance(
                box(
                    *(row[:2] + t * (row[2:4] - row[:2])),
                    *row[8:10],
                    np.interp(t, [0, 1], row[10:]),
                )
            )
            for t in np.linspace(0, 1, 40)
        )
        turned = sum(np.hypot(*row[i : i + 2]) * abs(row[i + 3] - row[i + 2]) for i in (4, 8))
        between_samples = np.hypot(*(row[2:4] - row[:2])) / 78
        assert abs(max(gap, 0) - true) <= turned / 6 + between_samples + 1e-3


def random_view(seed):
    """Five boxes and five discs that do not overlap, round a robot; and their shapes."""
    rng, shapes, columns = np.random.default_rng(seed), [], []
    robot = rng.uniform(-2, 2, 2)
    while len(shapes) < 10:
        (x, y), heading, radius = rng.uniform(-7, 7, 2), rng.uniform(-3, 3), rng.uniform(0.2, 0.8)
        halves = (2 * radius, radius / 2) if len(shapes) % 2 else (0, 0)
        shape = (
            box(x, y, *halves, heading) if halves[0] else shapely.Point(x, y).buffer(radius, 256)
        )
        if not any(shape.intersects(each) for each in (*shapes, shapely.Point(robot), WALL)):
            shapes.append(shape)
            columns.append([x, y, radius, *halves, heading])
    slots = torch.tensor(np.array(columns).T[None], dtype=torch.float32)
    pose = slots.new_tensor(robot[None]), slots.new_tensor([rng.uniform(-3, 3)])
    return Viewpoint(*pose, torch.tensor([0]), slots[:, :2], slots[:, 2], slots[:, 3:]), shapes


def sensing(**given):
    return replace(demo_world("roundabout").settings, sensing=Sensing(**given))


@pytest.mark.parametrize("seed", range(8))
def test_lidar_ranges_agree_with_shapely(seed):
    settings, (view, shapes) = sensing(lidar=48, field_of_view=300.0), random_view(seed)
    solid = shapely.union_all([*shapes, SITE.free.boundary])
    origin = view.position[0].numpy()
    ranges = Lidar(settings, [SITE], CPU).scan(view)[0].tolist()
    for angle, found in zip(settings.sensing.lidar_angles, ranges, strict=True):
        angle += float(view.heading)
        ray = shapely.LineString([origin, origin + 10 * np.array([np.cos(angle), np.sin(angle)])])
        met = ray.intersection(solid)
        assert found == pytest.approx(
            10 if met.is_empty else met.distance(shapely.Point(origin)), abs=2e-3
        )


def test_lines_of_sight_agree_with_shapely():
    sight, found, expected = (
        Sight(sensing(occlusion=True, field_of_view=250.0), [SITE], CPU),
        [],
        [],
    )
    for view, shapes in map(random_view, range(30)):
        found += sight.sees(view)[0].tolist()
        origin = view.position[0].numpy()
        for shape, centre in zip(shapes, view.others[0].T.numpy(), strict=True):
            ray = shapely.LineString([origin, centre])
            hidden = any(ray.intersects(each) for each in (*shapes, WALL) if each is not shape)
            off = math.remainder(
                math.atan2(*(centre - origin)[::-1]) - float(view.heading), math.tau
            )
            expected.append(not hidden and abs(off) <= math.radians(125))
    assert found == expected and 0.3 < np.mean(found) < 0.7


def among(tracks, start=(0, -8), velocity=(0, 0), robot="car", **senses):
    """On the court, where a player of the offence is a 6 by 2 m box."""
    world = staged("court", tracks, start, velocity, [(start[0] + 9, start[1])], duration=40)
    settings = replace(world.settings, bodies={"offence": (6.0, 2.0)}, sensing=Sensing(**senses))
    return replace(world, settings=with_robot(settings, robot))


def first_step(world, action=(0, 0), **options):
    simulator = simulator_of(world, **options)
    state, _ = simulator.reset([0], [0])
    return simulator.step(state, torch.tensor([action], dtype=torch.float32))


def test_gaps_and_observations_follow_the_bodies():
    _, seen, step = first_step(among({1: (0, line([0, 3], [0, 0], 80))}, start=(0, 0)))
    assert step.gap.item() == pytest.approx(3 - 1 - 0.9, abs=1e-3) and step.outcome == RUNNING
    model = WorldModel(seen)
    assert model.step(model.reset()[0], torch.zeros(1, 2))[2].gap == step.gap
    assert seen.others.size[0, 0].tolist() == [6, 2]
    assert seen.others.radius[0, 0].item() == pytest.approx(math.hypot(3, 1))


@pytest.mark.parametrize(("x", "speed", "at_fault"), [(5.3, 0, True), (-5.3, 6, False)])
def test_running_into_a_tail_is_a_fault_and_being_run_into_is_not(x, speed, at_fault):
    other = line([x - speed * 2, 0], [speed / 10, 0], 80)
    *_, step = first_step(among({1: (0, other)}, start=(0, 0), velocity=(3, 0)))
    assert step.outcome == COLLISION and step.at_fault == at_fault


@pytest.mark.parametrize(("robot", "outcome"), [("car", OUT_OF_BOUNDS), ("delivery", RUNNING)])
def test_bounds_apply_to_a_box_robots_footprint(robot, outcome):
    edge = demo_world("court").dataset.layouts[0].free.bounds[3]
    assert first_step(among({}, start=(0, edge - 0.5), robot=robot))[2].outcome == outcome


def test_a_hidden_agent_leaves_the_observation_and_the_history():
    tracks = {1: (0, line([0, 3], [0, 0], 80)), 2: (0, line([-2, 6], [0.2, 0], 80), 1)}
    simulator = simulator_of(among(tracks, start=(0, 0), occlusion=True))
    (state, seen), in_sight = simulator.reset([0], [0]), []
    for _ in range(45):
        in_sight.append(2 in seen.others.id[seen.others.valid])
        state, seen, _ = simulator.step(
            state._replace(running=torch.tensor([True])), torch.zeros(1, 2)
        )
    assert in_sight == sorted(in_sight) and not in_sight[0] and in_sight[-1]
    history = seen.history.seen[seen.history.id == 2][0]
    assert history[-1] and not history[0]


def test_the_grid_has_ahead_up_and_left_on_the_left():
    world = among({2: (0, line([-2, 4], [0, 0], 80), 1)}, start=(0, 0), velocity=(0, 1e-3), grid=48)
    grid = first_step(world, observation=["grid"], features=True)[1]["grid"][0]
    assert grid[1].nonzero().float().mean(0).tolist() == pytest.approx([7.5, 15.5])
    assert grid.dtype == torch.uint8 and not grid[0].any()
