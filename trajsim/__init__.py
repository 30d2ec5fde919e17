"""Closed-loop evaluation of planners, policies and forecasters among real traffic."""

from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium

from trajsim._util.errors import InputError
from trajsim.config.registry import SCENARIOS

__version__ = "0.2.0"

# In a checkout the plug-in folders stand beside this package; a wheel puts them inside it.
_checkout = Path(__file__).parent.parent
if (_checkout / "pyproject.toml").exists():
    __path__.append(str(_checkout))

for _name in (*SCENARIOS, "scenario"):  # the last takes a file: `gym.make(id, scenario=PATH)`
    gymnasium.register(
        f"trajsim/{_name.capitalize()}-v0",
        entry_point="trajsim.envs.single:TrafficEnv",
        vector_entry_point="trajsim.envs.vector:TrafficVectorEnv",
        kwargs={"scenario": _name} if _name in SCENARIOS else {},
    )

# These need torch, so they load on first use.
_MODULES = {
    "Actor": "trajsim.datatypes.script",
    "Agent": "trajsim.interfaces.agent",
    "Command": "trajsim.datatypes.robot",
    "Contents": "trajsim.datatypes.dataset",
    "Dynamics": "trajsim.interfaces.dynamics",
    "Episode": "trajsim.interfaces.metric",
    "Expert": "trajsim.expert",
    "Forecast": "trajsim.datatypes.forecast",
    "Forecaster": "trajsim.forecasting.live",
    "History": "trajsim.datatypes.forecast",
    "Layout": "trajsim.datatypes.layout",
    "Leg": "trajsim.interfaces.scenario",
    "Metric": "trajsim.interfaces.metric",
    "OUTCOMES": "trajsim.datatypes.state",
    "Newcomers": "trajsim.datatypes.site",
    "Observation": "trajsim.datatypes.observation",
    "ObservationBlock": "trajsim.interfaces.observation_block",
    "Observer": "trajsim.observer",
    "Predictor": "trajsim.interfaces.predictor",
    "Recording": "trajsim.datatypes.recording",
    "Robot": "trajsim.datatypes.robot",
    "RobotFrame": "trajsim.interfaces.observation_block",
    "Run": "trajsim.evaluation.runs.run",
    "Scenario": "trajsim.interfaces.scenario",
    "Script": "trajsim.datatypes.script",
    "Settings": "trajsim.config.settings",
    "SimState": "trajsim.datatypes.state",
    "Simulator": "trajsim.simulator",
    "Snapshot": "trajsim.interfaces.snapshot",
    "Sweep": "trajsim.datatypes.script",
    "Tracks": "trajsim.interfaces.numpy_predictor",
    "Traffic": "trajsim.interfaces.traffic",
    "TrafficModel": "trajsim.interfaces.traffic",
    "Transition": "trajsim.datatypes.state",
    "WorldModel": "trajsim.world_model",
    "compare": "trajsim.evaluation.runs.comparison",
    "evaluate": "trajsim.evaluation.closed_loop",
    "export_minari": "trajsim.evaluation.demonstrations",
    "forecast": "trajsim.forecasting.open_loop",
    "make_parallel": "trajsim.envs.parallel",
    "make_sb3": "trajsim.envs.sb3",
    "plot_window": "trajsim.viewer.window_figure",
    "rank": "trajsim.evaluation.runs.comparison",
    "realism": "trajsim.evaluation.realism.scoring",
    "report": "trajsim.reporting.page",
    "stress": "trajsim.evaluation.stress.failures",
    "windows": "trajsim.forecasting.window_dataset",
}
__all__ = ["InputError", "debug", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "debug":
        return import_module("trajsim.interfaces.debug")
    if name not in _MODULES:
        raise AttributeError(f"module 'trajsim' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
