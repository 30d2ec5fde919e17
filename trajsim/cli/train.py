"""The commands under `trajsim train`."""

import shlex
from typing import Annotated, Any

from typer import Argument, Option, Typer

from trajsim.cli import options
from trajsim.cli.output import Result, report
from trajsim.evaluation.formatting import number, percent

app = Typer(help="Train a predictor or a policy.", no_args_is_help=True)


@app.command()
@options.shared("device", "resume")
def predictor(
    model: Annotated[str, Argument(help="joint, social-patternn, or any other that learns.")],
    benchmark: options.Benchmark,
    out: options.TrainingFolder,
    data: options.BenchmarkData = None,
    start: Annotated[
        str | None,
        Option(
            "--from", help="Fine-tune a checkpoint; the model's name means its shipped weights."
        ),
    ] = None,
    changes: options.Changes = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Train on the train split, and keep the weights that do best on val."""
    from trajsim._util.tensor_files import RESUME_FILE
    from trajsim.forecasting.benchmarks import folds_of
    from trajsim.predictors.training import train

    def work() -> Result:
        settings, folds = options.parse_changes(changes), folds_of(benchmark)
        runs = {}
        for name in folds or [benchmark]:
            folder = out / name if folds else out
            goes_on = "resume" in given and (not folds or (folder / RESUME_FILE).exists())
            runs[name] = train(
                model,
                name,
                folder,
                data=data,
                start=start,
                settings=settings,
                seed=seed,
                device=given.get("device"),
                resume=goes_on,
            )
        return {"folds": runs} if folds else runs[benchmark]

    def show(result: Result) -> None:
        for run in result["folds"].values() if "folds" in result else [result]:
            error, step = number(run["best_error"]), run["best_step"]
            print(f"{run['benchmark']} on {run['data']}: best val error {error} m, at step {step}")
            if run["first_error"] is not None:
                print(f"Before fine-tuning it was {number(run['first_error'])} m.")
        print(f"Use it with --predictor {out}")

    report(work, json, show)


@app.command()
@options.shared(*options.SIMULATED, "resume", without=["split", "suite"])
def agent(
    scenario: options.Scenario,
    out: options.TrainingFolder,
    start: Annotated[
        str | None, Option("--from", help="A run on train, or a Minari dataset, to imitate first.")
    ] = None,
    changes: options.Changes = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Train a PPO policy on the train split, and keep the one that does best on val."""
    from trajsim.agents.training import train

    def work() -> Result:
        settings = options.parse_changes(changes)
        return train(scenario, out, settings=settings, demonstrations=start, seed=seed, **given)

    def show(run: Result) -> None:
        best = f"{percent(run['best_clean'])} clean and {percent(run['best_success'])} success"
        print(f"{scenario} on {run['data']}: {best} on val, at step {run['best_step']:,}")
        if run["looks_ahead"]:
            print("It looks ahead: its forecasts were the recorded future.")
        same = ("robot", "predictor", "observation", "neighbours", "samples", "forecast_every")
        flags = options.as_flags({name: given[name] for name in same if name in given})
        print(f"Use it with {shlex.join(['--agent', str(out), *flags])}")

    report(work, json, show)
