"""The options that every entry point shares. Each is declared here, and nowhere else.

Python's signatures and the command line's flags are both made from these classes.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from trajsim._util.errors import InputError, check_choice, check_count
from trajsim.config import registry

if TYPE_CHECKING:
    import torch

    from trajsim.datatypes.observation import Observation
    from trajsim.datatypes.script import Script
    from trajsim.datatypes.state import Transition
    from trajsim.interfaces.dynamics import Dynamics
    from trajsim.interfaces.observation_block import ObservationBlock
    from trajsim.interfaces.scenario import Scenario
    from trajsim.interfaces.traffic import TrafficModel

DEMO = "demo"
SUITES = ("hard", "all", "mix", "hardest")
RENDER_MODES = ["human", "rgb_array"]
OWN_CODE = "module:Name or file.py:Name"

PredictorLike = Any  # None, a name, a path, a Predictor or its class, a NumPy class, or a function
AgentLike = Any  # a name, a path, an Agent or a NumPy planner or their class, a model, a function
RewardTerm = Callable[["Observation", "Transition"], "torch.Tensor"]  # after the step, to (B,)
# True makes a failure to compile an error. Otherwise eager code takes over, with a warning or not.
Compiling = bool | Literal["if possible", "quietly"]
Chosen = int | Sequence[int | str] | None  # episodes: the first so many, or their numbers or ids


class UnknownOption(InputError, TypeError):
    """Raised for a keyword that is not an option.

    It is also a TypeError in Python's own words, by which TorchRL learns what it may pass.
    """


def _option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class _Group:
    @classmethod
    def among(cls, given: Mapping[str, Any], **more: Any) -> Self:
        """Build this group from those of a call's keyword arguments that are its fields."""
        return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given}, **more)


@dataclass(frozen=True)
class Options(_Group):
    """What is simulated, and on which device."""

    scenario: "str | Path | Scenario"
    data: str | Path = _option(
        DEMO, "demo, a dataset's name, or a path. A scenario file has its own."
    )
    split: str | None = _option(None, "test, val or train; by default test, or a suite file's own.")
    suite: "str | Path | Script | Sequence[Script] | None" = _option(
        None,
        "hard (the default: a blind robot collides), all, mix (both), hardest (of train), "
        "standard (encounters by hand), a TOML file of your own, or a file from stress.",
    )
    robot: "str | Path | Mapping[str, Any] | Dynamics | type[Dynamics] | None" = _option(
        None, f"{', '.join(registry.ROBOTS)}, a TOML file, changes such as max_speed=3, {OWN_CODE}."
    )
    predictor: PredictorLike = _option(
        "joint", f"none, {', '.join(registry.PREDICTORS)}, a checkpoint, {OWN_CODE}."
    )
    traffic: "str | TrafficModel | type[TrafficModel]" = _option(
        "replay",
        f"replay, reactive (the others give way), learned (a predictor drives them), {OWN_CODE}.",
    )
    sensing: Mapping[str, float] | None = _option(
        None,
        "range (m), noise (m), dropout (0 to 1), latency (s), field_of_view (degrees), "
        "occlusion (0 or 1), lidar (rays), grid (cells).",
    )
    observation: "Sequence[str | ObservationBlock | type[ObservationBlock]] | None" = _option(
        None, f"The blocks that a policy sees: {', '.join(registry.BLOCKS)}, {OWN_CODE}."
    )
    neighbours: int | None = _option(None, "How many others the robot sees; 16.")
    samples: int | None = _option(None, "Futures in a forecast: 6 in a loop, 20 in a benchmark.")
    forecast_every: int | None = _option(None, "Steps between forecasts; 2.")
    device: "str | torch.device | None" = _option(None, "cpu or cuda; by default the best at hand.")
    compile: bool | None = _option(None, "By default, where it pays.")


@dataclass(frozen=True)
class EnvOptions(Options):
    """`Options`, plus those that only a Simulator and the environments take."""

    reward: Mapping[str, float | RewardTerm] | None = _option(
        None, "By name: a new weight for a term, or a function that replaces it or adds another."
    )
    episodes: Chosen = _option(None, "Only so many of the suite, or those of these numbers or ids.")
    action: str = _option("continuous", "continuous or discrete.")
    render_mode: str | None = _option(None, "human or rgb_array.")

    def __post_init__(self) -> None:
        check_choice("action", self.action, ("continuous", "discrete"))
        if self.render_mode is not None:
            check_choice("render_mode", self.render_mode, RENDER_MODES)

    @classmethod
    def for_learning(cls, scenario: Any, given: Mapping[str, Any]) -> Self:
        """Build with the environments' defaults: the split `train`, and on it the suite `mix`."""
        if scenario is None:
            raise InputError(
                "give the path of a scenario file, as in scenario='site/scenario.toml'"
            )
        options = cls.among(given, scenario=scenario)
        if (
            options.suite is not None and options.suite not in SUITES
        ):  # any other has a split of its own
            return options
        split = options.split or "train"
        return replace(
            options, split=split, suite=options.suite or ("mix" if split == "train" else "hard")
        )

    @property
    def own_reward_terms(self) -> dict[str, RewardTerm]:
        """The reward terms that are users' functions, by name."""
        return {name: term for name, term in (self.reward or {}).items() if callable(term)}


@dataclass(frozen=True)
class RunOptions(_Group):
    """How the episodes of an evaluation are run and kept."""

    episodes: Chosen = _option(None, "Only the first so many of the suite.")
    batch: int | None = _option(None, "Episodes run at once; 50, or 500 on a GPU.")
    resume: bool = _option(False, "Go on with what was begun in --out.")
    overwrite: bool = _option(False, "Replace what is in --out.")
    workers: int | None = _option(None, "Share the work among so many processes.")
    cluster: str | None = _option(None, "Run on the Dask scheduler at this address.")
    keep: str = _option("failures", "Whose forecasts, plans and drawings to save: failures or all.")
    deadline: float | None = _option(None, "Seconds for an action; one that is late arrives late.")
    timeout: float | None = _option(None, "Seconds after which a cmd: planner has hung; 30.")
    progress: bool = _option(False, "Show a progress bar.")

    def __post_init__(self) -> None:
        if self.batch is not None:
            check_count("batch", self.batch)
        check_choice("keep", self.keep, ("failures", "all"))
        for name in ("deadline", "timeout"):
            seconds = getattr(self, name)
            if seconds is not None and not (
                isinstance(seconds, int | float) and 0 < seconds <= 86_400
            ):
                raise InputError(f"{name} must be some seconds, up to a day, not {seconds!r}")
        if self.resume and self.overwrite:
            raise InputError("give --resume or --overwrite, not both")


def declared(*groups: type[_Group], without: Collection[str] = ()) -> dict[str, Field[Any]]:
    """The options of these classes by name, but for the scenario and those left out."""
    found = (each for group in groups for each in fields(group))
    return {each.name: each for each in found if each.name not in ("scenario", *without)}


def takes[Function: Callable[..., Any]](
    *groups: type[_Group], without: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Decorate a function whose `**given` are the options of these classes.

    Its signature then lists them, and any other keyword is refused. A parameter of its own
    stands in for the option of that name.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        shared = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=f.default, annotation=f.type
            )
            for name, f in declared(*groups, without=[*without, *signature.parameters]).items()
        ]
        known = [each.name for each in (*own, *shared) if each.name != "self"]

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords:
                if name not in known:
                    raise UnknownOption(
                        f"unknown option: got an unexpected keyword argument {name!r}; "
                        f"choose from {', '.join(known)}"
                    )
            return function(*arguments, **keywords)

        vars(checked)["__signature__"] = signature.replace(parameters=[*own, *shared])
        return cast(Function, checked)

    return decorate
