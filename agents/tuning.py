"""The planners' settings that were chosen on `val`, for each scenario and predictor."""

import tomllib
from pathlib import Path

from trajsim.config.settings import Settings

from .manoeuvres import Temper, temper_of


def tuned_temper(settings: Settings, predictor: str | None) -> Temper:
    """The Temper in `tuning.toml`. Other robots, sites and predictors get the robot's usual one."""
    table = tomllib.loads(Path(__file__).with_name("tuning.toml").read_text(encoding="utf-8"))
    tuned = {} if settings.other_robot else table.get(settings.name, {}).get(predictor, {})
    return temper_of(settings)._replace(**tuned)
