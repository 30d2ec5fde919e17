"""Turning whatever is given as `traffic` into a TrafficModel."""

from typing import Any

from trajsim.config import registry
from trajsim.interfaces.traffic import TrafficModel
from trajsim.traffic.learned import Learned


def load_traffic(given: Any) -> TrafficModel:
    """A TrafficModel from a name, `learned:PREDICTOR`, `file.py:Name`, a class or an object."""
    if driver := driver_of(given):
        return Learned(driver)
    return registry.part("traffic", given, TrafficModel, registry.TRAFFIC)  # type: ignore[type-abstract]


def driver_of(given: Any) -> str | None:
    """The predictor that a name of learned traffic stands for; None for any other traffic."""
    name, _, driver = str(given).partition(":")
    return (driver or Learned().predictor) if name == "learned" else None
