"""What `joint` gains from a site and from given futures, on the real `test` splits.

python benchmarks/joint.py given newcomers
python benchmarks/joint.py unseen   # first trains `ground` without deathCircle, into models/unseen
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import torch

from trajsim._util.intervals import mean_interval
from trajsim._util.trees import to_numpy
from trajsim._util.vectors import norm
from trajsim.data.loading import locate
from trajsim.forecasting import metrics
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.loading import load_predictor
from trajsim.forecasting.open_loop import stretches
from trajsim.forecasting.survey import CPU, site_for, survey
from trajsim.predictors.shipped import WEIGHTS
from trajsim.predictors.training import train

WINDOWS = 3000
UNSEEN = Path("models/unseen")
NEAR = {"roundabout": 3.0, "campus": 3.0, "court": 3.0, "airspace": 2000.0}  # metres


def tracks(benchmark, dataset, model, columns, site=True):
    """A row of `columns(batch, predict)` for each track that lasts, where `counts` is true."""
    windows, rows = benchmark.windows(dataset, "test"), []
    if site:
        windows.site = site_for(model, dataset, benchmark.task, windows.recordings)
    for batch in windows.batches(WINDOWS):
        found = columns(batch, lambda past: model.predict(past, model.task.horizon.future, 6))
        counts = batch.scored.all(-1) & found.pop("counts", True)
        stretch = stretches(batch, windows, benchmark)[counts.nonzero()[:, 0].numpy()]
        rows.append(pd.DataFrame({k: v[counts] for k, v in found.items()}).assign(stretch=stretch))
    return pd.concat(rows)


def change(after, before, stretch):
    ends = mean_interval(((after - before) / before.mean()).to_numpy(float), stretch.to_numpy())
    return (
        f"{before.mean():.3f} to {after.mean():.3f} m, {after.mean() / before.mean() - 1:+.1%} "
        + ("({:+.1%} to {:+.1%})".format(*ends))
    )


def given():
    """The error on an agent's near neighbours, without and with its true future."""
    for name, near in NEAR.items():

        def columns(batch, predict, near=near):
            history, whole = batch.history, batch.scored.all(-1)
            first, now = whole & (whole.cumsum(1) == 1), history.position[:, :, -1]
            points = batch.future.masked_fill(~first[..., None, None], torch.nan)
            counts = (norm(now - (now * first[..., None]).sum(1, keepdim=True)) < near) & ~first
            found = {"counts": counts}
            for key, past in (("before", history), ("after", history._replace(given=points))):
                made = predict(past)
                error = metrics.displacement_errors(made, batch).mean(-1)
                found |= {f"{key} best": error.amin(1)}
                found |= {f"{key} likeliest": metrics.likeliest(error, made.weight)}
            return found

        benchmark = load_benchmark(name)
        model = load_predictor("joint", benchmark.task, CPU)
        table = tracks(benchmark, benchmark.load(benchmark.dataset), model, columns)
        for way in ("best", "likeliest"):
            ade = table[f"after {way}"], table[f"before {way}"], table["stretch"]
            print(f"{name}, {way} ADE of {len(table):,} neighbours: {change(*ade)}")


def newcomers():
    """How many tracks begin within an entrance, at the places that have a `train` split."""
    for name in ("roundabout", "campus", "airspace"):
        benchmark = load_benchmark(name)
        dataset = benchmark.load(benchmark.dataset)
        recordings = dataset.split("test")
        made = to_numpy(survey(dataset, benchmark.task, CPU).site(recordings).newcomers())
        began = inside = expected = covered = 0
        for each, centre, _, radius, rate in zip(recordings, *made, strict=True):
            if rate.any():
                discs = shapely.buffer(shapely.points(centre[:, :2]), radius)[rate > 0]
                zone, first = shapely.union_all(discs), each.first & (each.step > each.step.min())
                began += first.sum()
                inside += shapely.contains_xy(zone, each.position[first, :2]).sum()
                covered += shapely.contains_xy(zone, each.position[:, :2]).mean() * first.sum()
                expected += float(rate.sum()) * np.ptp(each.step) * each.dt
        print(
            f"{name}: {inside / began:.0%} of {began:,} tracks begin in an entrance, where "
            f"{covered / began:.0%} of all positions are; {inside:,} did, and {expected:,.0f} "
            "were expected"
        )


def unseen():
    """Errors, and time off the map, at a site that was left out of training."""
    if not UNSEEN.exists():
        with tempfile.TemporaryDirectory() as folder:
            source, data = locate("sdd", "sdd"), Path(folder, "sdd")
            (data / "masks").mkdir(parents=True)
            masks = (mask for mask in source.glob("masks/*") if "deathCircle" not in mask.name)
            for path in (source / "raw", source / "labelled", *masks):
                (data / path.relative_to(source)).symlink_to(path)
            with torch.enable_grad():
                train("joint", "ground", UNSEEN, data=data)
    benchmark = load_benchmark("roundabout")
    whole = benchmark.load("sdd")
    there = replace(whole, recordings=[r for r in whole.recordings if "deathCircle" in r.name])
    no_tracks = replace(there, recordings=there.split("test"))
    maps = survey(there, benchmark.task, CPU).site(there.split("test"))

    def columns(batch, predict):
        made = predict(batch.history)
        points = torch.cat([batch.future[:, None], made.position], 1)
        site = maps._replace(place=maps.place[batch.recording])
        outside = (
            (site.clearance(points.flatten(1, 3)) < 0).view_as(points[..., 0]).float().mean(-1)
        )
        return {
            "ade": metrics.displacement_errors(made, batch).mean(-1).amin(1),
            "outside": (outside[:, 1:] * made.weight_by_agent).sum(1),
            "truly outside": outside[:, 0],
        }

    first = None
    for title, weights, dataset, site in (
        ("joint.pedestrians", WEIGHTS / "joint.pedestrians.safetensors", there, False),
        ("nothing of the site", UNSEEN, there, False),
        ("its map", UNSEEN, no_tracks, True),
        ("its map and precedents", UNSEEN, there, True),
    ):
        table = tracks(
            benchmark, dataset, load_predictor(weights, benchmark.task, CPU), columns, site
        )
        first = table if first is None else first
        print(
            f"{title}: agent ADE {change(table['ade'], first['ade'], table['stretch'])}; outside "
            f"{table['outside'].mean():.2%}, and in truth {table['truly outside'].mean():.2%}"
        )


with torch.no_grad():
    for name in sys.argv[1:]:
        {"given": given, "newcomers": newcomers, "unseen": unseen}[name]()
