"""Names of the plug-ins. The core loads them lazily, the same way as users' own classes."""

import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Mapping
from copy import copy, deepcopy
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from trajsim._util.errors import InputError

SCENARIOS = {
    "airspace": "trajsim.scenarios.airspace:Airspace",
    "roundabout": "trajsim.scenarios.roundabout:Roundabout",
    "court": "trajsim.scenarios.court:Court",
    "campus": "trajsim.scenarios.campus:Campus",
}
PREDICTORS = {
    "joint": "trajsim.predictors.joint:Joint",
    "constant-velocity": "trajsim.predictors.baselines:ConstantVelocity",
    "constant-velocity-sampled": "trajsim.predictors.baselines:SampledConstantVelocity",
    "stationary": "trajsim.predictors.baselines:Stationary",
    "linear": "trajsim.predictors.baselines:Linear",
    "vrnn": "trajsim.predictors.social_patternn:PlainVrnn",
    "patternn": "trajsim.predictors.social_patternn:PatteRNN",
    "social-patternn-mlp": "trajsim.predictors.social_patternn:SocialPatteRNNMlp",
    "social-patternn": "trajsim.predictors.social_patternn:SocialPatteRNN",
    "a-vrnn": "trajsim.predictors.a_vrnn:AVrnn",
    "dag-net": "trajsim.predictors.dag_net:DagNet",
    "trajairnet": "trajsim.predictors.trajairnet:TrajAirNet",
    "s-pec": "trajsim.predictors.s_pec:SPec",
    "naive-gru": "trajsim.predictors.class_gru:NaiveGru",
    "pooling-gru": "trajsim.predictors.class_gru:PoolingGru",
    "oracle": "trajsim.predictors.baselines:Oracle",
}
AGENTS = {
    "mppi": "trajsim.agents.mppi:Mppi",
    "mcts": "trajsim.agents.mcts:Mcts",
    "dwa": "trajsim.agents.dwa:Dwa",
    "ppo": "trajsim.agents.ppo:Ppo",
    "social-force": "trajsim.agents.social_force:SocialForce",
    "orca": "trajsim.agents.orca:Orca",
    "swerve": "trajsim.agents.baselines:Swerve",
    "blind": "trajsim.agents.baselines:Blind",
    "retrace": "trajsim.agents.retrace:Retrace",
    "recorded": "trajsim.agents.baselines:Recorded",
}
DYNAMICS = {
    "unicycle": "trajsim.dynamics.unicycle:Unicycle",
    "point-mass": "trajsim.dynamics.point_mass:PointMass",
    "fixed-wing": "trajsim.dynamics.fixed_wing:FixedWing",
    "differential-drive": "trajsim.dynamics.differential_drive:DifferentialDrive",
    "bicycle": "trajsim.dynamics.bicycle:Bicycle",
    "multirotor": "trajsim.dynamics.multirotor:Multirotor",
    "own": "trajsim.dynamics.described:Described",
}
TRAFFIC = {
    "replay": "trajsim.traffic.replay:Replay",
    "reactive": "trajsim.traffic.reactive:Reactive",
    "learned": "trajsim.traffic.learned:Learned",
}
ROBOTS = ("delivery", "car", "drone")  # the tables of dynamics/robots.toml
USUAL_BLOCKS = ("robot", "route", "neighbours", "forecast", "mask")
RISK_BLOCKS = ("robot", "route", "neighbours", "mask", "risk")  # what `train agent` shows
BLOCKS = {
    "robot": "trajsim.sensors.robot:RobotBlock",
    "route": "trajsim.sensors.route:RouteBlock",
    "neighbours": "trajsim.sensors.neighbours:NeighboursBlock",
    "forecast": "trajsim.sensors.forecast:ForecastBlock",
    "mask": "trajsim.sensors.neighbours:MaskBlock",
    "risk": "trajsim.agents.risk:RiskBlock",
    "lidar": "trajsim.sensors.lidar:LidarBlock",
    "grid": "trajsim.sensors.grid:GridBlock",
}
SCENARIO_FILE = "scenario.toml"
OWN = "own/"  # before a scenario file's name, so that it never gets a built-in map's weights
OWN_SCENARIO = "trajsim.scenarios.own:OwnScenario"
PREDICTOR_LOADER = "trajsim.predictors.checkpoint:load"
AGENT_LOADER = "trajsim.agents.ppo:Ppo"
LIVE_VIEW = "trajsim.viewer.live:LiveView"


_user_folders: set[Path] = set()


def find(what: str, name: str, built_in: Mapping[str, str], loader: str | None = None) -> Any:
    """What a built-in name, `module:Name`, `file.py:Name` or, given a loader, a path stands for."""
    if loader and name not in built_in and Path(name).exists() and not name.endswith(".py"):
        return load(loader)(Path(name))
    if name.endswith(".py"):
        raise InputError(f"say what to take from that file, as in {name}:Name")
    if ":" not in name and name not in built_in:
        choices = ", ".join(
            [*built_in, *(["a checkpoint's path"] if loader else []), "module:Name", "file.py:Name"]
        )
        raise InputError(f"unknown {what} {name!r}; choose from {choices}")
    return load(built_in.get(name, name))


def part[Part](what: str, given: Any, kind: type[Part], built_in: Mapping[str, str]) -> Part:
    """An object of `kind`, from a name as `find` takes, a class, or an object.

    An object is copied, so that it can be started for several runs.
    """
    found = find(what, str(given), built_in) if isinstance(given, str | Path) else given
    if not issubclass(found if isinstance(found, type) else type(found), kind):
        raise InputError(f"{what} {label(given)} is not a trajsim.{kind.__name__}")
    if not isinstance(found, type):
        return copy(found)
    try:
        return found()
    except TypeError as error:
        raise InputError(f"{what} {label(given)} cannot be made: {error}") from error


def is_built_in(plug_in: object) -> bool:
    """Whether an object's class is one of trajsim's."""
    return type(vars(plug_in).get("wrapped", plug_in)).__module__.startswith("trajsim.")


def load(reference: str) -> Any:
    """Import and return what `module:Name` or `file.py:Name` refers to."""
    source, _, name = reference.rpartition(":")
    module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    if not hasattr(module, name):
        raise InputError(f"{source} has nothing named {name!r}")
    return getattr(module, name)


def label(plug_in: object) -> str:
    """The name by which outputs call a plug-in."""
    if plug_in is None:
        return "none"
    if isinstance(plug_in, str | Path):
        return str(plug_in)
    if isinstance(plug_in, Mapping):
        return ",".join(f"{name}={value}" for name, value in plug_in.items())
    return getattr(plug_in, "__name__", type(plug_in).__name__)


def fresh(given: Any) -> Any:
    """An object for one episode: a new one of a class, or a copy of one that was given."""
    return given() if isinstance(given, type) else deepcopy(given)


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a module's name nor a .py file")
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot import {name}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"no such file: {path}")
    path = path.resolve()
    # The file's own name could shadow a library's, or another user file's.
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    _look_beside(path.parent)
    try:
        spec.loader.exec_module(module)
    except InputError:
        raise
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    return module


def _look_beside(folder: Path) -> None:
    """Let a file import those beside it, even if another user file had some of the same names."""
    for earlier in _user_folders - {folder}:
        for path in folder.iterdir():
            known = getattr(sys.modules.get(path.stem), "__file__", None)
            theirs = earlier / path.name, earlier / path.name / "__init__.py"
            if known and Path(known) in theirs and path.stem != "trajsim":
                for name in [name for name in sys.modules if name.split(".")[0] == path.stem]:
                    del sys.modules[name]
    _user_folders.add(folder)
    # After the libraries, which it must not shadow, but before any other user file's folder.
    own = {"", *map(str, _user_folders)}
    last = max(i for i, entry in enumerate(sys.path) if entry not in own) + 1
    sys.path[last:] = dict.fromkeys([str(folder), *sys.path[last:]])
