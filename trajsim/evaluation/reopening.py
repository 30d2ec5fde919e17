"""Going back into a saved run's episodes, to branch from them or to see what a policy would see."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.trees import take_rows, to_numpy
from trajsim.config import registry
from trajsim.config.options import SUITES, EnvOptions
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.engine.stages import Mode
from trajsim.episodes import standard
from trajsim.episodes.world import World, suite_name
from trajsim.evaluation.runs.run import SCORING, Run
from trajsim.interfaces.agent import Agent, Setup
from trajsim.simulator import Simulator

BATCH = 256
DRIFT = 0.05  # robot radii by which a replay may differ from the log


def reopen(run: Run, given: Mapping[str, Any]) -> tuple[EnvOptions, World]:
    """The options that a run was made with, and its world.

    A file never chooses which code is imported, so any part that is a user's code must be among
    the `given` options again. Those also replace the run's own.
    """
    summary, settings = run.summary, run.settings
    if summary["scoring"] != SCORING:
        raise InputError("this run is from an earlier trajsim, whose episodes differ")
    if summary["agent"] == "recorded":
        raise InputError("`recorded` takes no actions that a robot could; evaluate `retrace`")
    stored: dict[str, Any] = {
        name: summary.get(name) for name in ("data", "suite", "robot", "predictor", "traffic")
    }
    stored["scenario"] = summary.get("scenario_file") or summary["scenario"]
    if "=" in (stored["robot"] or "") and not Path(stored["robot"]).exists():
        names = (each.partition("=")[0] for each in stored["robot"].split(","))
        stored["robot"] = {name: settings["robot"].get(name) for name in names}
    for name, value in stored.items():
        if name not in given and name != "data" and _is_code(name, value):
            raise InputError(
                f"this run's {name} is {value}, which is not loaded unasked; give --{name}"
            )
    options = stored | {"split": summary["split"], "sensing": summary["sensing"]}
    options |= {"neighbours": settings["neighbours"]}
    if given.get("predictor", stored["predictor"]) not in (None, "none"):
        options |= {name: settings[name] for name in ("samples", "forecast_every")}
    options |= {"device": "cpu", **given}
    chosen = EnvOptions(**options)
    world = World.load(chosen)
    ours = world.dataset.fingerprint, world.suite_fingerprint
    if ours != (summary["data_fingerprint"], summary["suite_fingerprint"]):
        raise InputError(
            f"{world.dataset.name} no longer gives this run's {suite_name(chosen.suite)}"
        )
    return chosen, world


def logged(run: Run) -> dict[str, tuple[Array, Array]]:
    """By episode, its actions (T, A) and the robot's positions (T + 1, D)."""
    actions, axes = run.steps.filter(regex=r"^action_\d+$"), run.steps.filter(["x", "y", "z"])
    tables = actions.to_numpy(np.float32), axes.to_numpy(np.float32)
    rows = run.steps.groupby("episode", sort=False).indices
    return {id: (tables[0][own[1:]], tables[1][own]) for id, own in rows.items()}


def reenact(run: Run, options: EnvOptions, world: World) -> Iterator[dict[str, Any]]:
    """Replay each episode's actions, but for those that ended in an error.

    Yields:
        Its `id`, its Gymnasium `observations` (T + 1, ...), `actions` (T, A) and `rewards` (T,).
    """
    simulator, log = Simulator.adapted(options, 1, Mode(features=True), world), logged(run)
    ids = run.episodes.query("outcome != 'error'").sort_values("steps")["episode"].tolist()
    for some in (ids[first : first + BATCH] for first in range(0, len(ids), BATCH)):
        longest = len(log[some[-1]][0])
        actions = np.stack(
            [np.resize(log[id][0], (longest, log[id][0].shape[1])) for id in some], 1
        )
        with torch.no_grad():
            state, features = simulator.reset([run.summary["seed"]] * len(some), some)
            seen, rewards, places = [features], [], []
            for action in actions:
                state, features, transition = simulator.step(state, action)
                seen.append(features)
                rewards.append(transition.reward)
                places.append(state.robot.position)
        stacked = {name: torch.stack([each[name] for each in seen], 1) for name in features}
        stacked, earned, path = to_numpy((stacked, torch.stack(rewards, 1), torch.stack(places, 1)))
        for row, id in enumerate(some):
            count = len(log[id][0])
            _check_same(world.settings.robot_reach, path[row, count - 1], log[id][1][-1])
            own = take_rows(stacked, (row, slice(count + 1)))
            yield {
                "id": id,
                "observations": own,
                "actions": log[id][0],
                "rewards": earned[row, :count],
            }


class Branch(Agent):
    """Repeats an episode's logged actions up to some step, and then hands over to another agent."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.reads_regions = agent, agent.reads_regions
        self.looks_ahead, self.shares_plan = agent.looks_ahead, agent.shares_plan
        self.__name__, self.trained_on = registry.label(agent), getattr(agent, "trained_on", {})
        if agent.moves_freely:
            raise InputError(f"{self.__name__} cannot take over a robot")

    def repeat(self, actions: Array, position: Array) -> None:
        """From the next episode on, begin with these actions (T, A), which lead to `position`."""
        self.actions, self.position = actions, position

    def start(self, setup: Setup) -> None:
        self.agent.start(setup)

    def act(self, observation: Observation) -> Tensor:
        step, self.plans, self.failures = int(observation.step[0]), None, None
        if step < len(self.actions):
            return torch.from_numpy(self.actions[step, None].copy())
        if step == len(self.actions):
            here = to_numpy(observation.robot.position[0])
            _check_same(observation.settings.robot_reach, here, self.position)
            self.agent.reset(observation)
        action = self.agent.act(observation)
        self.plans, self.failures = self.agent.plans, self.agent.failures
        return action

    def close(self) -> None:
        self.agent.close()


def _check_same(reach: float, replayed: Array, position: Array) -> None:
    if not np.abs(replayed - position).max() < DRIFT * reach:
        raise InputError("this run's actions now lead elsewhere, so its robot must have changed")


def _is_code(name: str, value: Any) -> bool:
    """Whether a part's name in a run stands for a user's code or object, and not for data."""
    if not isinstance(value, str):
        return False
    known = {
        "scenario": registry.SCENARIOS,
        "suite": (*SUITES, standard.NAME),
        "robot": registry.ROBOTS,
        "predictor": ("none", *registry.PREDICTORS),
        "traffic": (*registry.TRAFFIC, *(f"learned:{each}" for each in registry.PREDICTORS)),
    }
    is_file = name != "traffic" and Path(value).exists() and ":" not in Path(value).name
    return value not in known[name] and not is_file
