import numpy as np
import pytest
import shapely
import torch
from helpers import CPU, demo_world

from trajsim.datatypes.state import FAR
from trajsim.engine.contact import swept_gap, time_to_contact


def segments(dimensions, count=3000):
    return (
        torch.randn(
            2, dimensions, count, generator=torch.Generator().manual_seed(0), dtype=torch.float64
        )
        * 2
    )


def test_the_gap_of_discs_is_shapelys():
    start, end = segments(2)
    end[:, :50] = start[:, :50]  # no relative motion
    paths = shapely.linestrings(torch.stack([start.T, end.T], 1).numpy())
    expected = shapely.distance(paths, shapely.Point(0, 0)) - 0.7
    np.testing.assert_allclose(swept_gap(start, end, 0.7, None), expected, atol=1e-6)


@pytest.mark.parametrize("height", [None, 0.5])
def test_contact_and_its_onset_agree_with_fine_sampling(height):
    start, end = segments(3 if height else 2)
    end[-1, :300] = start[-1, :300]  # level flight
    share = torch.linspace(0, 1, 2001, dtype=torch.float64)
    points = start[..., None] + (end - start)[..., None] * share
    inside = (points[:2].norm(dim=0) < 1) & (points[-1].abs() < (height or 99))
    gap, onset = (
        swept_gap(start, end, 1.0, height),
        time_to_contact(start, end, torch.tensor(1.0), height),
    )
    clear_cut = gap.abs() > 0.01
    assert torch.equal((gap < 0)[clear_cut], inside.any(1)[clear_cut])
    assert torch.equal((onset <= 1)[clear_cut], inside.any(1)[clear_cut])
    torch.testing.assert_close(
        onset[gap < -0.01], share[inside.int().argmax(1)][gap < -0.01], atol=1e-3, rtol=0
    )
    assert (inside.any(1) & ~inside[:, 0] & ~inside[:, -1]).sum() > 100  # missed at the ends


def test_time_to_contact_reaches_past_the_step():
    start, end = torch.tensor([[10.0, 10.0], [0.0, 0.0]]), torch.tensor([[8.0, 12.0], [0.0, 0.0]])
    assert time_to_contact(start, end, torch.tensor(1.0), None).tolist() == [4.5, FAR]


def test_the_baked_map_is_shapelys(scenario):
    world = demo_world(scenario)
    free, rules = world.dataset.layouts[0].free, world.settings.map
    low, high = np.reshape(free.buffer(4 * rules.cell).bounds, (2, 2))
    points = np.random.default_rng(0).uniform(low, high, (2000, 2))
    expected = shapely.distance(free.boundary, shapely.points(points))
    expected *= np.where(shapely.contains_xy(free, points), 1, -1)
    if rules.floor:
        altitude = np.linspace(350, 500, len(points))
        points = np.column_stack([points, altitude])
        expected = np.minimum(np.maximum(expected, altitude - 440), altitude - 380)
    clearance = world.terrain(CPU).clearance(torch.tensor([0]), torch.tensor(points[None]).float())[
        0
    ]
    np.testing.assert_allclose(clearance, expected, atol=0.6 * rules.cell)
    assert np.abs(clearance.numpy() - expected).mean() < 0.02 * rules.cell
