"""The commands `trajsim forecast`, `trajsim plot` and `trajsim table`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import trajsim
from trajsim._util.errors import check_choice, check_unused
from trajsim._util.files import new_file, replacing
from trajsim._util.locks import lock_folder
from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.evaluation.formatting import WAYS, interval, number, percent, source


@options.shared("predictor", "split", "samples", "device")
def forecast(
    benchmark: options.Benchmark,
    data: options.BenchmarkData = None,
    windows: Annotated[int | None, Option(help="Only so many, evenly spread.")] = None,
    predictions: Annotated[
        Path | None, Option(help="In place of a predictor, an .npz of forecasts made elsewhere.")
    ] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Score a predictor open loop, on a benchmark's windows."""
    if predictions:
        check_unused({"predictor": given.get("predictor")}, "with predictions")
    given |= {"data": data, "windows": windows, "predictions": predictions, "seed": seed}
    report(partial(trajsim.forecast, benchmark, **given, progress=True), json, _show)


@options.shared("predictor", "split", several=["predictor"])
def plot(
    benchmark: options.Benchmark,
    out: Annotated[Path, Option("--out", "-o", help="A .png, .pdf or .svg.", show_default=False)],
    window: Annotated[int, Option(help="Its number in the split.")] = 0,
    data: options.BenchmarkData = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file.")] = False,
    **given: Any,
) -> None:
    """Plot one window, with each predictor's futures, patterns and sub-goals."""
    check_choice("kind of image", out.suffix.lower(), (".png", ".pdf", ".svg"))
    with new_file(out, overwrite) as path:
        assert path
        windows = trajsim.windows(benchmark, given.get("split", "test"), data=data)
        figure = trajsim.plot_window(windows, window, given.get("predictor", "joint"))
        with replacing(path) as partial:
            figure.savefig(partial, dpi=120)
    print(f"Wrote window {window} of {len(windows):,} to {out}")


@options.shared("device", "workers", "cluster")
def table(
    out: options.TrainingFolder,
    tables: Annotated[
        list[str] | None, Argument(help="ablation, baselines, classes; all by default.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Updates to train each row for; 5,000 by default.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help="Or processor time, which favours the cheaper models.")
    ] = None,
    seeds: Annotated[int, Option(help="For the main rows, on trajnet-sdd.")] = 3,
    **given: Any,
) -> None:
    """Train and score the papers' tables. Run it again to go on where it stopped."""
    from trajsim.predictors.papers import tables as papers
    from trajsim.predictors.papers import text

    names, budget = tables or list(papers.TABLES), papers.Budget.of(steps, minutes)
    with lock_folder(out):
        for _ in papers.complete(names, out, budget, seeds, **given):
            text.write(names, out, seeds)
        print(text.write(names, out, seeds))


def _show(result: Result) -> None:
    print(f"{result['benchmark']}: predictor {result['predictor']}, K = {result['samples']}")
    print(source(result))
    print(
        f"{result['windows']:,} windows, {result['tracks']:,} tracks; ADE / FDE in {result['unit']}"
    )
    rows = [_errors(result["predictor"], result)]
    if ends := result.get("intervals"):
        rows += [
            (f"  {e.upper()}, 95%", *(interval(ends[f"{way}_{e}"]) for way in WAYS))
            for e in ("ade", "fde")
        ]
    rows += [_errors(f"  {name}", fold) for name, fold in result.get("folds", {}).items()]
    if (crowded := result.get("crowded")) and 0 < crowded["windows"] < result["windows"]:
        rows.append(_errors(f"  4+ agents ({crowded['windows']} windows)", crowded))
    classes = result.get("by_class", {})
    for name, part in classes.items() if len(classes) > 1 else ():
        rows.append(_errors(f"  {name} ({part['tracks']})", part))
        if "pixels" in part:
            rows.append(_errors("    in pixels", part["pixels"]))
    print_table(
        ("", *WAYS.values()), [*rows, _errors("sampled constant velocity", result["baseline"])]
    )
    if horizon := result.get("by_horizon"):
        steps = [len(horizon["error"]) * quarter // 4 - 1 for quarter in range(1, 5)]
        marks = (f"{number(horizon['error'][i])} at {horizon['seconds'][i]:g} s" for i in steps)
        print(f"Scene best, by horizon: {', '.join(marks)}")
    print(
        f"Miss rate {percent(result['miss_rate'])}; negative log-likelihood {number(result['nll'])}"
    )
    if result.get("coverage") is not None:
        held = result["intervals"]["coverage"]
        print(
            f"The 90% regions, fitted on val, hold {percent(result['coverage'])} of true positions "
            f"({interval(held, percent)}); radius {number(result['region_radius'])}"
        )
    print(
        f"Agents that touch another: {percent(result['collision_rate'])} in forecasts, "
        f"{percent(result['true_collision_rate'])} in truth"
    )


def _errors(title: str, result: Result) -> tuple[str, ...]:
    return title, *(
        f"{number(result[f'{way}_ade'])} / {number(result[f'{way}_fde'])}" for way in WAYS
    )
