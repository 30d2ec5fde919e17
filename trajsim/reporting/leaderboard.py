"""The leaderboard: every shipped agent and predictor on the real hard test suites.

The study shares its runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from trajsim._util.errors import InputError, MissingExtra, check_choice
from trajsim._util.files import write_atomically
from trajsim.config import registry
from trajsim.config.options import DEMO, Options, RunOptions
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.evaluation.agents.loading import load_agent
from trajsim.evaluation.closed_loop import run_cells
from trajsim.evaluation.formatting import markdown, percent, rate_with_interval
from trajsim.evaluation.metrics.names import HEADLINES
from trajsim.evaluation.runs.grids import Cell, Destination
from trajsim.evaluation.runs.run import Run
from trajsim.forecasting.loading import load_predictor
from trajsim.interfaces.agent import Setup

TRAFFIC = ("replay", "reactive")
FORECAST = ("mcts", "dwa", "ppo")  # the other agents that read one
CPU = torch.device("cpu")


class Leaderboard:
    """The runs behind the leaderboard and the study. Those already under `out` are reused.

    Args:
        scenarios: Names of built-in scenarios; if empty, all of them.
        out: The folder for runs and results.
        demo: Use generated traffic in place of the real datasets.
        how: How to run; `resume` is always turned on.
        device: The torch device; by default the best available.
    """

    def __init__(
        self,
        scenarios: Sequence[str],
        out: Path,
        demo: bool,
        how: RunOptions,
        device: str | None = None,
    ) -> None:
        for name in scenarios:
            check_choice("scenario", name, registry.SCENARIOS)
        self.out, self.how = out.expanduser(), replace(how, resume=True)
        self.device = device
        self.scenarios = {name: load_scenario(name) for name in scenarios or registry.SCENARIOS}
        self.data = {k: DEMO if demo else s.settings.dataset for k, s in self.scenarios.items()}
        for name, scenario in self.scenarios.items():
            load_dataset(scenario, self.data[name])  # a missing dataset is better known now

    def predictors(self, scenario: str) -> list[str]:
        """The built-in predictors that need no weights, or ship some for this scenario."""
        task = self.scenarios[scenario].task()
        return _usable(registry.PREDICTORS, lambda name: load_predictor(name, task, CPU))

    def planners(self, scenario: str) -> list[str]:
        """The built-in agents, besides `mppi`, that can drive this scenario's robot."""
        setup = Setup(self.scenarios[scenario].settings, None, CPU, False)
        others = [name for name in registry.AGENTS if name not in ("mppi", "retrace")]
        return _usable(others, lambda name: load_agent(name).start(setup))

    def run(self, scenario: str, cells: Sequence[Cell]) -> dict[Cell, Run]:
        """Evaluate or resume each cell on a scenario, and return the runs by cell."""
        options = Options(scenario, self.data[scenario], device=self.device)
        runs = run_cells(options, cells, Destination(self.out / scenario, is_grid=True), self.how)
        return dict(zip(cells, runs, strict=True))


def leaderboard(board: Leaderboard) -> str:
    """Run every entry, and return the tables as Markdown, also written to `leaderboard.md`."""
    sections = []
    for scenario in board.scenarios:
        entries = [("mppi", name) for name in (*board.predictors(scenario), "none")]
        entries += [
            (name, "joint" if name in FORECAST else "none") for name in board.planners(scenario)
        ]
        runs = board.run(scenario, [Cell(*entry, mode) for entry in entries for mode in TRAFFIC])
        pairs = [[runs[Cell(*entry, mode)].summary for mode in TRAFFIC] for entry in entries]
        rows = [
            [
                f"`{replay['agent']}`" + " †" * (replay["agent"] == "recorded"),
                f"`{replay['predictor']}`" + " †" * (replay["predictor"] == "oracle"),
                *(rate_with_interval(replay, name) for name in HEADLINES),
                *(percent(reactive[name]) for name in HEADLINES),
                f"{replay['spl']:.2f}",
                f"{reactive['others_delay']:.2f}",
            ]
            for replay, reactive in sorted(pairs, key=lambda pair: [-pair[0][k] for k in HEADLINES])
        ]
        floors = [percent(run["blind_floor"][name]) for run in pairs[0] for name in HEADLINES]
        rows.append(["Blind floor", "", *floors, "", ""])
        header = ["Agent", "Predictor", "Clean", "Success", "Clean, reactive", "Success, reactive"]
        table = markdown([*header, "SPL", "Others' delay, s"], rows)
        size = (
            "`{data}`: {episodes} episodes from {stretches} stretches. The recorded agents keep "
            "the rules in {recorded_clean_rate:.1%} of their legs."
        ).format(**pairs[0][0])
        sections.append(f"### {scenario.capitalize()}\n\n{size}\n\n{table}")
    text = "\n\n".join([*sections, "† It looks ahead: it is given the recorded future.\n"])
    write_atomically(board.out / "leaderboard.md", text.encode())
    return text


def _usable(names: Sequence[str] | dict[str, str], attempt: Callable[[str], object]) -> list[str]:
    found = []
    for name in names:
        try:
            attempt(name)
            found.append(name)
        except MissingExtra:
            raise
        except InputError:
            continue
    return found
