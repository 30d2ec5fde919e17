"""Generated tables of tracks, and files made from them."""

import numpy as np
import pandas as pd
import pyproj

from trajsim.data.importing.options import ImportOptions
from trajsim.data.importing.tracks import read_tracks

FIELD = (47.0, 8.0)  # latitude and longitude


def crossing(count, seconds, step, radius, speed, seed=0):
    """Agents that set out one after another from a circle, straight across it."""
    rng, rows = np.random.default_rng(seed), []
    for agent in range(count):
        start, angle = round(agent * seconds / count / step), rng.uniform(0, 2 * np.pi)
        course, pace = angle + np.pi + rng.normal(0, 0.15), speed * rng.uniform(0.8, 1.2)
        for age in range(int(2 * radius / pace / step)):
            along = pace * age * step
            x = radius * np.cos(angle) + along * np.cos(course)
            y = radius * np.sin(angle) + along * np.sin(course)
            rows.append((start + age, agent + 1, round(x, 2), round(y, 2)))
    return pd.DataFrame(rows, columns=["frame", "id", "x", "y"])


def walkers(count=6, seconds=10):
    """At 2.5 frames a second, in metres."""
    return crossing(count, seconds, 0.4, 6.0, 1.3)


def flights(count=6, seconds=600):
    """With OpenSky's columns."""
    table = crossing(count, seconds, 10.0, 5000.0, 45.0)
    here = pyproj.Proj(proj="aeqd", lat_0=FIELD[0], lon_0=FIELD[1], ellps="WGS84")
    lon, lat = here(table["x"], table["y"], inverse=True)
    columns = {"time": 1_600_000_000 + 10 * table["frame"], "lat": lat, "lon": lon}
    columns |= {"icao24": table["id"].map("3e{:04d}".format), "callsign": "TEST1   "}
    return pd.DataFrame(columns | {"baroaltitude": 500.0, "geoaltitude": 800.0 + table["id"]})


def read(folder, content, name="site.csv", **options):
    """Import text, bytes or a DataFrame."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tracks([folder / name], ImportOptions(**options))


def assert_same(tracks, expected, metres=1e-4):
    ours, theirs = tracks.samples, expected.samples
    assert ours.agent.tolist() == theirs.agent.tolist()
    assert ours.first.tolist() == theirs.first.tolist()
    np.testing.assert_allclose(ours.time - ours.time.min(), theirs.time, atol=1e-5)
    np.testing.assert_allclose(ours.position, theirs.position, atol=metres)
