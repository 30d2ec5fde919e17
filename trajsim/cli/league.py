"""`trajsim leaderboard` and `trajsim study`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from trajsim.cli import options
from trajsim.errors import check_count
from trajsim.locks import lock_folder

if TYPE_CHECKING:
    from trajsim.evaluation.league import League

Scenarios = Annotated[list[str] | None, Argument(help="All three by default.")]
Out = Annotated[Path, Option(help="Keeps the runs; what is there already is not done again.")]
Demo = Annotated[bool, Option("--demo", help="Use generated traffic, not the real recordings.")]


def leaderboard(
    out: Out,
    scenarios: Scenarios = None,
    demo: Demo = False,
    episodes: options.Episodes = None,
    device: options.Device = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Every planner, and mppi with each predictor, under replayed and reactive traffic."""
    arguments = dict(locals())
    from trajsim.evaluation.league import leaderboard

    with lock_folder(out):
        print(leaderboard(_league(**arguments)))


def study(
    out: Out,
    scenarios: Scenarios = None,
    demo: Demo = False,
    episodes: options.Episodes = None,
    seeds: Annotated[int, Option(help="For joint and constant velocity.")] = 3,
    device: options.Device = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
) -> None:
    """Each predictor's open-loop error beside mppi's success with it, as a table and a plot."""
    arguments = {name: value for name, value in locals().items() if name != "seeds"}
    from trajsim.evaluation.study import study

    check_count("seeds", seeds, most=100)
    with lock_folder(out):
        print(study(_league(**arguments), seeds))


def _league(out: Path, scenarios: list[str] | None, demo: bool, **how: Any) -> "League":
    from trajsim.evaluation.closed_loop import Conduct
    from trajsim.evaluation.league import League

    return League(scenarios or (), out, demo, Conduct(**how, progress=True))
