"""The commands `trajsim leaderboard` and `trajsim study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from trajsim._util.errors import check_count
from trajsim._util.locks import lock_folder
from trajsim.cli import options
from trajsim.config.options import RunOptions

if TYPE_CHECKING:
    from trajsim.reporting.leaderboard import Leaderboard

Scenarios = Annotated[list[str] | None, Argument(help="All four by default.")]
Out = Annotated[Path, Option(help="Keeps the runs; what is there already is not done again.")]
Demo = Annotated[bool, Option("--demo", help="Use generated traffic, not the real recordings.")]


with_run_options = options.shared("episodes", "device", "workers", "cluster")


@with_run_options
def leaderboard(out: Out, scenarios: Scenarios = None, demo: Demo = False, **given: Any) -> None:
    """Score every planner, and mppi with each predictor, under replayed and reactive traffic."""
    from trajsim.reporting.leaderboard import leaderboard

    with lock_folder(out):
        print(leaderboard(_board(out, scenarios, demo, given)))


@with_run_options
def study(
    out: Out,
    scenarios: Scenarios = None,
    demo: Demo = False,
    seeds: Annotated[int, Option(help="For joint and constant velocity.")] = 3,
    **given: Any,
) -> None:
    """Tabulate and plot each predictor's open-loop error beside mppi's success with it."""
    from trajsim.reporting.study import study

    check_count("seeds", seeds, most=100)
    with lock_folder(out):
        print(study(_board(out, scenarios, demo, given), seeds))


def _board(
    out: Path, scenarios: list[str] | None, demo: bool, given: dict[str, Any]
) -> "Leaderboard":
    from trajsim.reporting.leaderboard import Leaderboard

    how = RunOptions.among(given, progress=True)
    return Leaderboard(scenarios or (), out, demo, how, given.get("device"))
