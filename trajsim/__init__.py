"""Closed-loop evaluation of planners, policies and forecasters among real traffic."""

from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium

from trajsim.errors import InputError
from trajsim.registry import SCENARIOS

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
    "Agent": "trajsim.agent",
    "Forecast": "trajsim.predictor",
    "History": "trajsim.predictor",
    "Observation": "trajsim.engine.observation",
    "Predictor": "trajsim.predictor",
    "Recording": "trajsim.data.recording",
    "Run": "trajsim.evaluation.run",
    "Snapshot": "trajsim.snapshot",
    "Tracks": "trajsim.plain_predictor",
    "compare": "trajsim.evaluation.comparison",
    "evaluate": "trajsim.evaluation.closed_loop",
    "forecast": "trajsim.evaluation.open_loop",
    "make_parallel": "trajsim.envs.parallel",
    "make_sb3": "trajsim.envs.sb3",
    "report": "trajsim.reporting.page",
    "stress": "trajsim.evaluation.stress",
}
__all__ = ["InputError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'trajsim' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
