"""The keyword arguments that every environment takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from trajsim.engine.observation import Observation
from trajsim.engine.state import Transition
from trajsim.errors import InputError, check_choice
from trajsim.predictor import PredictorLike
from trajsim.scenario import DEMO, Scenario
from trajsim.settings import RewardWeights
from trajsim.world import World

RENDER_MODES = ["human", "rgb_array"]
TERMS = [each.name for each in fields(RewardWeights)]
RewardTerm = Callable[[Observation, Transition], Tensor]  # after the step, to (B,)
# Reset options that other libraries pass along: PettingZoo's API test, and Minari's collector.
FOREIGN_RESET_OPTIONS = ("options", "minari_autoseed")


class UnknownOption(InputError, TypeError):
    """Also a TypeError in Python's own words, by which TorchRL learns what it may pass."""


@dataclass(frozen=True)
class Options:
    scenario: str | Path | Scenario
    data: str | Path = DEMO
    split: str = "train"
    suite: str | None = None  # `mix` on the training split, else `hard`
    predictor: PredictorLike = "joint"
    traffic: str = "replay"
    sensing: Mapping[str, float] | None = None
    neighbours: int | None = None
    samples: int | None = None
    forecast_every: int | None = None
    # By name: a new weight for a term, or a function that replaces it or adds another.
    reward: Mapping[str, float | RewardTerm] = field(default_factory=dict)
    action: str = "continuous"
    device: str | torch.device | None = None
    compile: bool | None = None
    render_mode: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        known = [each.name for each in fields(cls)]
        for name in given:
            if name not in known:
                raise UnknownOption(
                    f"unknown option: got an unexpected keyword argument {name!r}; "
                    f"choose from {', '.join(known)}"
                )
        if "scenario" not in given:
            raise InputError(
                "give the path of a scenario file, as in scenario='site/scenario.toml'"
            )
        options = cls(**{**given, "reward": given.get("reward") or {}})
        check_choice("action", options.action, ("continuous", "discrete"))
        if options.render_mode is not None:
            check_choice("render_mode", options.render_mode, RENDER_MODES)
        return options

    def own_terms(self) -> dict[str, RewardTerm]:
        return {name: term for name, term in self.reward.items() if callable(term)}

    def world(self) -> World:
        replaced = dict.fromkeys(set(self.own_terms()) & set(TERMS), 0.0)
        weights = {name: weight for name, weight in self.reward.items() if not callable(weight)}
        return World.load(
            self.scenario,
            self.data,
            self.split,
            self.suite or ("mix" if self.split == "train" else "hard"),
            traffic=self.traffic,
            sensing=self.sensing,
            neighbours=self.neighbours,
            samples=self.samples,
            forecast_every=self.forecast_every,
            reward=weights | replaced,
        )


def chosen_episode(options: Mapping[str, Any] | None) -> Any:
    """The `episode` in the options of a `reset`, if any. Every other option is refused."""
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise InputError(f"reset's options are a dict, such as {{'episode': 3}}, not {options!r}")
    for name in options:
        if name not in FOREIGN_RESET_OPTIONS:
            check_choice("reset option", name, ["episode"])
    return options.get("episode")
